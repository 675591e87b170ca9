"""The four losses: a classification and a box loss for each stage."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrcnn import ops
from jrcnn.config import LossConfig, ModelConfig
from jrcnn.model.anchors import image_anchors
from jrcnn.model.faster_rcnn import HEAD_STDS, FasterRCNN, Params, run_first_stage, run_second_stage
from jrcnn.model.proposals import propose
from jrcnn.model.targets import Targets, head_targets, rpn_targets
from jrcnn.padded import Batch, Boxes, FirstStage, GroundTruth, SecondStage, per_image

UNSCALED_BOX_WEIGHT = 10


class Losses(NamedTuple):
    rpn_objectness: Array
    rpn_box: Array
    head_class: Array
    head_box: Array

    @property
    def total(self) -> Array:
        return self.rpn_objectness + self.rpn_box + self.head_class + self.head_box


def loss(
    model: FasterRCNN,
    config: LossConfig,
    params: Params,
    batch: Batch,
    key: Array,
    *,
    first_position: ArrayLike = 0,
) -> tuple[Array, Losses]:
    """The training loss and its parts, normalized per image and averaged over the batch.

    Pure: `jit` and `grad` it with `model` and `config` held fixed. If `batch` is one device's
    share of a larger one, pass the place of its first image there as `first_position`: the random
    draws then do not depend on the number of devices.
    """
    first = run_first_stage(model, params, batch.images, batch.sizes)
    positions = first_position + jnp.arange(len(batch.images))
    keys = jax.vmap(partial(jax.random.fold_in, key))(positions)
    losses = jax.tree.map(jnp.mean, image_losses(model, config, params, first, batch.truth, keys))
    return losses.total, losses


def image_losses(
    model: FasterRCNN,
    config: LossConfig,
    params: Params,
    first: FirstStage,
    truth: GroundTruth,
    keys: Array,
) -> Losses:
    """The losses of each image in a batch, which has a key for each."""
    draw = partial(draw_targets, model.config, config)
    anchors, rois, dropout_keys = per_image(draw)(first, truth, keys)
    second = run_second_stage(model, params, first, rois.boxes, config.dropout, dropout_keys)
    scored = model.apply({"params": params}, first, anchors.indices, method="score_anchors")
    return per_image(partial(score_targets, config))(*scored, anchors, second, rois)


def draw_targets(
    model: ModelConfig, config: LossConfig, first: FirstStage, truth: GroundTruth, key: Array
) -> tuple[Targets, Targets, Array]:
    """One image's sampled anchors, its sampled RoIs, and a key that is left for dropout."""
    rpn_key, head_key, dropout_key = jax.random.split(key, 3)
    anchors = rpn_targets(rpn_key, image_anchors(model, first), first.size, truth, config)
    proposals = propose(model, first, candidates=config.proposal_candidates, count=config.proposals)
    offered = [Boxes(proposals.boxes, proposals.valid)]
    if config.anchors_as_rois:
        offered.append(Boxes(ops.clip_boxes(anchors.boxes, first.size), anchors.labels > 0))
    return anchors, head_targets(head_key, offered, truth, config), dropout_key


def score_targets(
    config: LossConfig,
    objectness_logits: Array,
    anchor_deltas: Array,
    anchors: Targets,
    second: SecondStage,
    rois: Targets,
) -> Losses:
    deltas = jnp.take_along_axis(second.deltas, rois.labels[:, None, None], axis=1)[:, 0]
    head_class, head_box = stage_losses(second.class_logits, deltas, rois, config.head.beta)
    if config.unscaled_box_loss:
        error = (deltas - rois.deltas) * jnp.array([HEAD_STDS])
        weight = UNSCALED_BOX_WEIGHT / jnp.maximum((rois.labels > 0).sum(), 1)
        head_box = weight * _smooth_l1(error, rois, config.head.beta)
    rpn = stage_losses(objectness_logits, anchor_deltas, anchors, config.rpn.beta)
    return Losses(*rpn, head_class, head_box)


def stage_losses(
    logits: Array, deltas: Array, targets: Targets, beta: float
) -> tuple[Array, Array]:
    """Cross-entropy on all examples and smooth L1 on the positives, over the number sampled."""
    count = jnp.maximum(targets.valid.sum(), 1)
    is_label = jax.nn.one_hot(targets.labels, logits.shape[-1], dtype=bool)
    log_likelihood = jax.nn.log_softmax(logits).sum(where=is_label & targets.valid[:, None])
    return -log_likelihood / count, _smooth_l1(deltas - targets.deltas, targets, beta) / count


def _smooth_l1(error: Array, targets: Targets, beta: float) -> Array:
    error = jnp.abs(error)
    each = jnp.where(error < beta, 0.5 * error**2 / beta, error - 0.5 * beta)
    return each.sum(where=targets.labels[:, None] > 0)
