"""The page that follows a photo through the model. Lengths on it are in resized pixels."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from PIL import Image

from jrcnn.config import LossConfig
from jrcnn.data.records import Prediction, Record
from jrcnn.model.anchors import level_sizes
from jrcnn.model.faster_rcnn import FasterRCNN
from jrcnn.model.trace import POOLED_DETECTIONS, Trace
from jrcnn.ops.gather import cell_bounds
from jrcnn.visualization.drawing import MIN_DRAWN_SCORE
from jrcnn.visualization.fates import STAGES, fates
from jrcnn.visualization.pages import write_page

HEAT = np.array([[12, 8, 50], [110, 25, 110], [215, 70, 70], [250, 160, 30], [252, 252, 190]])
MOVES_SHOWN, BOXES_SHOWN, CHANNELS_SHOWN = 4, 300, 4


class Level(NamedTuple):
    stride: int
    shape: tuple[int, int, int]  # of the image's own part of the map
    sizes: tuple[float, ...]
    anchors: np.ndarray  # of the middle cell
    activity: Image.Image
    objectness: Image.Image
    roles: Image.Image | None  # in training


def write_explanation(
    path: Path,
    model: FasterRCNN,
    loss: LossConfig,
    classes: Sequence[str],
    traced: Any,
    photo: Image.Image,
    record: Record | None,
    **about: Any,
) -> None:
    """`traced` is a `Trace` on the host. `about` has the page's `title` and the `canvas`."""
    detections, rois, proposals, _ = traced.findings
    boxes, scores, labels = (x[detections.valid] for x in detections[:3])
    found = Prediction(boxes, scores, labels, tuple(classes[label] for label in labels))
    threshold = model.config.score_threshold
    passed = proposals.valid[:, None] & (traced.class_scores > threshold)
    confident = int((scores >= MIN_DRAWN_SCORE).sum())
    write_page(
        path,
        "explanation.html",
        **about,
        model=model,
        loss=loss,
        photo=photo,
        size=traced.first.size[::-1].tolist(),
        traced=traced,
        levels=list(_levels(model, traced)),
        moves=_moves(traced),
        candidates=_best(traced.candidates),
        proposals=_best(proposals),
        regions=list(_regions(traced, classes, found)),
        passed=traced.class_boxes[passed],
        passed_labels=np.nonzero(passed)[1],
        found=found,
        sources=proposals.boxes[rois],
        confident=confident,
        shown=confident or min(len(scores), POOLED_DETECTIONS),
        record=record,
        fates=list(fates(record, classes, traced, found, threshold)) if record else [],
        STAGES=STAGES,
        BOXES_SHOWN=BOXES_SHOWN,
        MIN_DRAWN_SCORE=MIN_DRAWN_SCORE,
    )


def _levels(model: FasterRCNN, traced: Trace) -> Iterator[Level]:
    first, bounds = traced.first, cell_bounds(traced.first.features)
    strides, sizes = model.backbone.strides, level_sizes(model.config)
    for i, features in enumerate(map(np.asarray, first.features)):
        rows, columns = np.maximum(model.backbone.cells(first.size, strides[i]), 1).tolist()

        def by_cell(x: Any, i: int = i, crop: tuple = np.s_[:rows, :columns]) -> np.ndarray:
            cells = x.reshape(bounds[-1], -1, *x.shape[1:])[bounds[i] : bounds[i + 1]]
            return cells.reshape(*first.features[i].shape[:2], *cells.shape[1:])[crop]

        matches = traced.supervision and traced.supervision.matches
        yield Level(
            stride=strides[i],
            shape=(rows, columns, features.shape[-1]),
            sizes=sizes[i],
            anchors=by_cell(traced.anchors.boxes)[rows // 2, columns // 2],
            activity=_stretched(np.linalg.norm(features[:rows, :columns], axis=-1)),
            objectness=_heat(_sigmoid(by_cell(traced.moved.objectness).max(-1))),
            roles=_roles(by_cell(matches.positive), by_cell(matches.negative)) if matches else None,
        )


def _moves(traced: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """The anchors that the best detections, or else the best proposals, began as."""
    detections, rois, proposals, _ = traced.findings
    places = rois[detections.valid] if detections.valid.any() else np.flatnonzero(proposals.valid)
    ends = proposals.boxes[list(dict.fromkeys(places.tolist()))[:MOVES_SHOWN]]
    starts = [abs(traced.moved.boxes - end).sum(1).argmin() for end in ends]
    return list(zip(traced.anchors.boxes[starts], ends, strict=True))


def _best(boxes: Any) -> list[tuple[np.ndarray, float]]:
    """With their objectness, the best last, so that it is drawn on top."""
    logits = boxes.objectness[boxes.valid]
    order = np.argsort(logits)[-BOXES_SHOWN:]
    return list(zip(boxes.boxes[boxes.valid][order], _sigmoid(logits[order]), strict=True))


def _regions(traced: Any, classes: Sequence[str], found: Prediction) -> Iterator[tuple]:
    """For the best detections: the RoI, its most varied channels, and its likeliest classes."""
    _, rois, proposals, second = traced.findings
    names = "background", *classes
    for roi, pooled in zip(rois[: len(found.scores)], traced.pooled, strict=False):
        channels = np.argsort(-pooled.std((0, 1)))[:CHANNELS_SHOWN]
        chances = np.asarray(jax.nn.softmax(second.class_logits[roi]))
        yield (
            proposals.boxes[roi].tolist(),
            [(channel, _stretched(pooled[..., channel])) for channel in channels],
            [(names[i], float(chances[i])) for i in np.argsort(-chances)[:3]],
        )


def _roles(positive: np.ndarray, negative: np.ndarray) -> Image.Image:
    """Green where a cell has a positive anchor; else from grey, all ignored, to blue."""
    share = negative.mean(-1, keepdims=True)
    colours = share * [40, 90, 200, 255] + (1 - share) * [225, 225, 225, 255]
    colours[positive.any(-1)] = 40, 255, 90, 255
    return Image.fromarray(colours.astype(np.uint8))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def _stretched(values: np.ndarray) -> Image.Image:
    return _heat((values - values.min()) / (np.ptp(values) or 1))


def _heat(values: np.ndarray) -> Image.Image:
    """From dark at 0 to bright at 1."""
    stops = np.linspace(0, 1, len(HEAT))
    channels = [np.interp(np.nan_to_num(values), stops, column) for column in HEAT.T]
    return Image.fromarray(np.stack(channels, -1).astype(np.uint8)).convert("RGBA")
