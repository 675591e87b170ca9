"""Every intermediate result for one image, from the functions that training and inference call."""

from typing import NamedTuple

import jax
from jax import Array

from jrcnn import ops
from jrcnn.config import LossConfig
from jrcnn.model.anchors import image_anchors
from jrcnn.model.detections import Findings, candidate_count, class_boxes, find
from jrcnn.model.faster_rcnn import FasterRCNN, Params, pool_rois, run_first_stage
from jrcnn.model.losses import Losses, draw_targets, image_losses
from jrcnn.model.proposals import best_candidates, moved_anchors
from jrcnn.model.targets import Targets, match_anchors
from jrcnn.padded import Boxes, FirstStage, GroundTruth, Proposals

POOLED_DETECTIONS = 5


class Supervision(NamedTuple):
    matches: ops.Matches  # of every anchor
    anchors: Targets
    rois: Targets
    losses: Losses


class Trace(NamedTuple):
    first: FirstStage
    anchors: Boxes
    inside: Array  # which anchors lie wholly in the image
    moved: Proposals
    candidates: Proposals
    findings: Findings
    class_boxes: Array  # [R, C, 4]
    class_scores: Array  # [R, C]
    pooled: Array  # of the best detections' RoIs
    supervision: Supervision | None


def trace(
    model: FasterRCNN,
    loss: LossConfig,
    params: Params,
    images: Array,
    sizes: Array,
    truth: GroundTruth | None,
) -> Trace:
    """Takes a batch of one image, and that image's own `truth`."""
    config, batch = model.config, run_first_stage(model, params, images, sizes)
    first, findings = jax.tree.map(lambda x: x[0], (batch, find(model, params, batch)))
    anchors, supervision = image_anchors(config, first), None
    if truth is not None:
        key = jax.random.key(0)
        sampled, rois, _ = draw_targets(config, loss, first, truth, key)
        losses = image_losses(
            model, loss, params, batch, *jax.tree.map(lambda x: x[None], (truth, key))
        )
        matches = match_anchors(anchors, first.size, truth, loss)
        supervision = Supervision(matches, sampled, rois, jax.tree.map(lambda x: x[0], losses))
    boxes, scores = class_boxes(config, findings.proposals, findings.second, first.size)
    return Trace(
        first=first,
        anchors=anchors,
        inside=anchors.valid & ops.boxes_inside(anchors.boxes, first.size),
        moved=moved_anchors(config, first),
        candidates=best_candidates(config, first, candidate_count(config))[0],
        findings=findings,
        class_boxes=boxes,
        class_scores=scores,
        pooled=pool_rois(
            config, first, findings.proposals.boxes[findings.rois[:POOLED_DETECTIONS]]
        ),
        supervision=supervision,
    )
