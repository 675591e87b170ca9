"""What each stage should predict for one image, on a sampled budget of examples."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jrcnn import ops
from jrcnn.config import LossConfig, StageConfig
from jrcnn.model.faster_rcnn import HEAD_STDS
from jrcnn.ops.boxes import UNIT_STDS
from jrcnn.padded import Boxes, GroundTruth


class Targets(NamedTuple):
    indices: Array  # [S] into the candidates
    boxes: Array  # [S, 4] the sampled candidates
    labels: Array  # [S] 0 is the background; the user's class k is k + 1
    deltas: Array  # [S, 4] zero for the background
    valid: Array  # [S]


def rpn_targets(
    key: Array, anchors: Boxes, size: Array, truth: GroundTruth, config: LossConfig
) -> Targets:
    """Samples anchors. Every object is of one class here."""
    objects = truth._replace(labels=jnp.zeros_like(truth.labels))
    matches = match_anchors(anchors, size, truth, config)
    return _sample(key, anchors.boxes, matches, objects, config.rpn, UNIT_STDS)


def match_anchors(
    anchors: Boxes, size: Array, truth: GroundTruth, config: LossConfig
) -> ops.Matches:
    if config.allowed_border is not None:
        inside = ops.boxes_inside(anchors.boxes, size, border=config.allowed_border)
        anchors = anchors._replace(valid=anchors.valid & inside)
    return _match(anchors, truth, config.rpn, keep_best=True)


def head_targets(
    key: Array, offered: Sequence[Boxes], truth: GroundTruth, config: LossConfig
) -> Targets:
    """Samples RoIs. The true boxes join those offered, so there are positives from the start."""
    parts = *offered, Boxes(truth.boxes, truth.valid)
    candidates = Boxes(*map(jnp.concatenate, zip(*parts, strict=True)))
    matches = _match(candidates, truth, config.head, keep_best=False)
    return _sample(key, candidates.boxes, matches, truth, config.head, HEAD_STDS)


def _match(
    candidates: Boxes, truth: GroundTruth, stage: StageConfig, keep_best: bool
) -> ops.Matches:
    return ops.match(
        candidates.boxes,
        truth.boxes,
        positive_iou=stage.positive_iou,
        negative_iou=stage.negative_iou,
        keep_best=keep_best,
        valid=candidates.valid,
        truth_valid=truth.valid,
    )


def _sample(
    key: Array,
    candidates: Array,
    matches: ops.Matches,
    truth: GroundTruth,
    stage: StageConfig,
    stds: Sequence[float],
) -> Targets:
    indices, positive, valid = ops.sample(
        key,
        matches.positive,
        matches.negative,
        budget=stage.samples,
        max_positive=stage.max_positive,
    )
    boxes = jnp.where(valid[:, None], candidates[indices], 0)
    matched = matches.indices[indices]
    labels = jnp.where(positive, truth.labels[matched] + 1, 0)
    deltas = ops.encode_boxes(truth.boxes[matched], boxes, stds=stds)
    return Targets(indices, boxes, labels, jnp.where(positive[:, None], deltas, 0), valid)
