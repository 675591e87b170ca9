"""Running a stream of resized pictures in batches that share a canvas, and keeping its order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import jax
import numpy as np

from jrcnn.data.order import single_pass
from jrcnn.data.records import DetailedPrediction
from jrcnn.data.resizing import Resize, Shape, rescale_boxes
from jrcnn.model.detections import Details

BATCHES_AT_ONCE = 16  # each canvas among them may cost one short batch


class View(NamedTuple):
    """A photo, or a tile of one."""

    pixels: np.ndarray  # resized
    window: tuple[int, int, int, int]  # x1, y1, x2, y2 in the photo
    is_whole: bool


def in_batches(
    run: Callable[[tuple[np.ndarray, np.ndarray]], Details],
    views: Iterable[View],
    resize: Resize,
    classes: Sequence[str],
    batch_size: int,
) -> Iterator[tuple[View, DetailedPrediction]]:
    """Each view with what `run((images, sizes))` finds, in the window's own pixels."""
    for some in batched(views, batch_size * BATCHES_AT_ONCE if batch_size > 1 else 1, strict=False):
        sizes = [(view.pixels.shape[0], view.pixels.shape[1]) for view in some]
        groups = list(single_pass(list(map(resize.canvas, sizes)), batch_size))
        # Repeats fill a short batch. All are launched before any is read, so that none waits.
        batches = ([some[i].pixels for i in np.resize(group, batch_size)] for group in groups)
        results = jax.device_get([run(resize.stack(batch)) for batch in batches])
        places = {i: (b, row) for b, group in enumerate(groups) for row, i in enumerate(group)}
        for i, view in enumerate(some):
            (batch, row), (x1, y1, x2, y2) = places[i], view.window
            yield view, to_prediction(results[batch], row, sizes[i], (y2 - y1, x2 - x1), classes)


def to_prediction(
    batch: Details, index: int, resized: Shape, original: Shape, classes: Sequence[str]
) -> DetailedPrediction:
    """One photo's share of a batch, without padding and in its own pixels."""
    found, probabilities, features, proposals = jax.tree.map(lambda x: np.asarray(x)[index], batch)
    valid = found.valid
    return DetailedPrediction(
        boxes=rescale_boxes(found.boxes[valid], resized, original),
        scores=found.scores[valid],
        labels=found.labels[valid],
        names=tuple(classes[label] for label in found.labels[valid]),
        probabilities=probabilities[valid],
        features=features[valid],
        proposals=rescale_boxes(proposals.boxes[proposals.valid], resized, original),
    )
