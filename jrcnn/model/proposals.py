"""From the RPN's output for one image to the regions that the head looks at."""

import jax.numpy as jnp
from jax import Array, lax

from jrcnn import ops
from jrcnn.model.faster_rcnn import FasterRCNN, FirstStage
from jrcnn.padded import Boxes


def image_anchors(model: FasterRCNN, first: FirstStage) -> Boxes:
    """The canvas's anchors, in the RPN's order. Those on the image's own cells are valid."""
    config, stride = model.config, model.backbone.stride
    rows, columns, _ = first.features.shape
    grid = ops.anchor_grid(
        (rows, columns), stride=stride, sizes=model.anchor_sizes, ratios=config.anchor_ratios
    )
    row, column, _ = jnp.indices(grid.shape[:3])
    height, width = first.size // stride
    return Boxes(grid.reshape(-1, 4), ((row < height) & (column < width)).reshape(-1))


def propose(model: FasterRCNN, first: FirstStage, *, candidates: int, count: int) -> Boxes:
    """The best `count` boxes that survive NMS among the best `candidates`. No gradient."""
    anchors = image_anchors(model, first)
    logits, deltas = lax.stop_gradient((first.objectness_logits, first.deltas))
    boxes = ops.clip_boxes(ops.decode_boxes(deltas, anchors.boxes), first.size)
    kept = ops.nms(
        boxes,
        logits[:, 1] - logits[:, 0],  # ranks as the probability does, but never saturates
        model.config.proposal_nms_iou,
        count,
        valid=anchors.valid & large_enough(boxes, model.config.min_proposal_size or 0),
        max_candidates=candidates,
    )
    return Boxes(jnp.where(kept.valid[:, None], boxes[kept.indices], 0), kept.valid)


def large_enough(boxes: Array, min_size: float) -> Array:
    """Whether each box has area, and no side under `min_size`."""
    shorter_side = (boxes[..., 2:] - boxes[..., :2]).min(-1)
    return (shorter_side >= min_size) & (shorter_side > 0)
