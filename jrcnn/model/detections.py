"""Inference: from images to scored, labelled boxes."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jrcnn import ops
from jrcnn.config import ModelConfig
from jrcnn.model.faster_rcnn import (
    HEAD_STDS,
    FasterRCNN,
    FirstStage,
    Params,
    SecondStage,
    run_first_stage,
    run_second_stage,
)
from jrcnn.model.proposals import large_enough, propose
from jrcnn.padded import Boxes, Detections, per_image

USUAL_MAX_DETECTIONS = 100


def detect(model: FasterRCNN, params: Params, images: Array, sizes: Array) -> Detections:
    """Padded detections, in resized pixels, for `[B, H, W, 3]` images of `[B, 2]` sizes."""
    return detect_from(model, params, run_first_stage(model, params, images, sizes))


def detect_from(model: FasterRCNN, params: Params, first: FirstStage) -> Detections:
    config = model.config
    count = max(config.proposals, _limit(config))
    candidates = max(config.proposal_candidates, 4 * _limit(config))
    choose = partial(propose, model, candidates=candidates, count=count)
    proposals = per_image(choose)(first)
    second = run_second_stage(model, params, first, proposals.boxes)
    return per_image(partial(select_detections, config))(proposals, second, first.size)


def select_detections(
    config: ModelConfig, proposals: Boxes, second: SecondStage, size: Array
) -> Detections:
    """Each proposal stands once for each class; per-class NMS keeps the best."""
    scores = jax.nn.softmax(second.class_logits)[:, 1:]
    boxes = ops.decode_boxes(second.deltas[:, 1:], proposals.boxes[:, None], stds=HEAD_STDS)
    boxes = ops.clip_boxes(boxes, size)
    labels = jnp.indices(scores.shape)[1]
    valid = proposals.valid[:, None] & (scores > config.score_threshold) & large_enough(boxes, 0)

    boxes, scores, labels = boxes.reshape(-1, 4), scores.ravel(), labels.ravel()
    kept = ops.nms(boxes, scores, config.nms_iou, _limit(config), valid.ravel(), labels=labels)
    return Detections(
        boxes=jnp.where(kept.valid[:, None], boxes[kept.indices], 0),
        scores=jnp.where(kept.valid, scores[kept.indices], 0),
        labels=jnp.where(kept.valid, labels[kept.indices], 0),
        valid=kept.valid,
    )


def _limit(config: ModelConfig) -> int:
    return config.max_detections or USUAL_MAX_DETECTIONS
