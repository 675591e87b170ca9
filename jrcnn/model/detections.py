"""Inference: from images to scored, labelled boxes."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn import ops
from jrcnn.config import ModelConfig
from jrcnn.model.faster_rcnn import HEAD_STDS, FasterRCNN, Params, run_first_stage, run_second_stage
from jrcnn.model.proposals import large_enough, propose
from jrcnn.padded import Detections, FirstStage, Proposals, SecondStage, per_image

USUAL_MAX_DETECTIONS = 100
VOTES_AT_ONCE = 128  # or memory would grow as detections times proposals
TINY = jnp.finfo(jnp.float32).tiny


class Selection(NamedTuple):
    """Which detections are wanted. These may be traced, so a change compiles nothing."""

    score_threshold: ArrayLike
    classes: ArrayLike = True  # or a [C] mask
    class_agnostic: ArrayLike = False  # whether boxes of different classes suppress each other


class Findings(NamedTuple):
    """An image's detections, and what they came from."""

    detections: Detections
    rois: Array  # [D] each detection's place among the proposals
    proposals: Proposals
    second: SecondStage


class Details(NamedTuple):
    """As much of `Findings` as is worth bringing to the host."""

    detections: Detections
    probabilities: Array  # [D, C]
    features: Array  # [D, F]
    proposals: Proposals


def detect(model: FasterRCNN, params: Params, images: Array, sizes: Array) -> Detections:
    """Padded detections, in resized pixels, for `[B, H, W, 3]` images of `[B, 2]` sizes."""
    return find(model, params, run_first_stage(model, params, images, sizes)).detections


def find(
    model: FasterRCNN, params: Params, first: FirstStage, selection: Selection | None = None
) -> Findings:
    config = model.config
    count = max(config.proposals, detection_limit(config))
    choose = partial(propose, config, candidates=candidate_count(config), count=count)
    proposals = per_image(choose)(first)
    second = run_second_stage(model, params, first, proposals.boxes)
    select = partial(select_detections, config, selection or Selection(config.score_threshold))
    detections, rois = per_image(select)(proposals, second, first.size)
    return Findings(detections, rois, proposals, second)


def details_of(findings: Findings) -> Details:
    second, rois = findings.second, findings.rois[..., None]
    logits, features = (
        jnp.take_along_axis(x, rois, axis=-2) for x in (second.class_logits, second.features)
    )
    probabilities, features = jax.nn.softmax(logits)[..., 1:], features.astype(jnp.float32)
    return Details(findings.detections, probabilities, features, findings.proposals)


def select_detections(
    config: ModelConfig,
    selection: Selection,
    proposals: Proposals,
    second: SecondStage,
    size: Array,
) -> tuple[Detections, Array]:
    """Each proposal stands once for each class, and NMS keeps the best. Also gives their RoIs."""
    boxes, scores = class_boxes(config, proposals, second, size)
    rois, labels = jnp.indices(scores.shape).reshape(2, -1)
    wanted = (scores > selection.score_threshold) & jnp.reshape(selection.classes, (1, -1))
    valid = (proposals.valid[:, None] & wanted & large_enough(boxes, 0)).ravel()
    rivals, limit = jnp.where(selection.class_agnostic, 0, labels), detection_limit(config)
    kept = ops.nms(
        boxes.reshape(-1, 4), scores.ravel(), config.nms_iou, limit, valid, labels=rivals
    )
    rois, labels = rois[kept.indices], labels[kept.indices]
    found = boxes[rois, labels]
    if config.vote_iou:
        # Boxes under the threshold vote too, so that changing it moves no box.
        votes = jnp.where(proposals.valid[:, None], scores, 0)
        vote = partial(_voted_box, config.vote_iou, boxes, votes)
        found = ops.clip_boxes(lax.map(vote, (found, labels), batch_size=VOTES_AT_ONCE), size)
    detections = Detections(
        boxes=jnp.where(kept.valid[:, None], found, 0),
        scores=jnp.where(kept.valid, scores[rois, labels], 0),
        labels=jnp.where(kept.valid, labels, 0),
        valid=kept.valid,
    )
    return detections, rois


def _voted_box(iou: float, boxes: Array, votes: Array, detection: tuple[Array, Array]) -> Array:
    """Box voting (Gidaris and Komodakis, 2015), among `[R, C, 4]` boxes with `[R, C]` votes."""
    box, label = detection
    own = boxes[:, label]
    weights = jnp.where(ops.box_iou(own, box[None]) >= iou, votes[:, label, None], 0)
    return (weights * own).sum(0, where=weights > 0) / jnp.maximum(weights.sum(), TINY)


def class_boxes(
    config: ModelConfig, proposals: Proposals, second: SecondStage, size: Array
) -> tuple[Array, Array]:
    """The second regression: a box `[R, C, 4]` and a score `[R, C]` for each proposal and class."""
    scores = jax.nn.softmax(second.class_logits)[:, 1:]
    if config.score_with_objectness:
        scores *= jax.nn.sigmoid(proposals.objectness)[:, None]
    boxes = ops.decode_boxes(second.deltas[:, 1:], proposals.boxes[:, None], stds=HEAD_STDS)
    return ops.clip_boxes(boxes, size), scores


def detection_limit(config: ModelConfig) -> int:
    return config.max_detections or USUAL_MAX_DETECTIONS


def candidate_count(config: ModelConfig) -> int:
    return max(config.proposal_candidates, 4 * detection_limit(config))
