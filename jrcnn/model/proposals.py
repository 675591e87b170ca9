"""From the RPN's output for one image to the regions that the head looks at."""

from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import Array, lax

from jrcnn import ops
from jrcnn.config import ModelConfig
from jrcnn.model.anchors import image_anchors
from jrcnn.ops.gather import cell_bounds
from jrcnn.padded import FirstStage, Proposals


def propose(config: ModelConfig, first: FirstStage, *, candidates: int, count: int) -> Proposals:
    """The best `count` boxes that survive NMS within their level. No gradient."""
    best, levels = best_candidates(config, first, candidates)
    kept = ops.nms(
        best.boxes, best.objectness, config.proposal_nms_iou, count, best.valid, labels=levels
    )
    boxes = jnp.where(kept.valid[:, None], best.boxes[kept.indices], 0)
    return Proposals(boxes, jnp.where(kept.valid, best.objectness[kept.indices], 0), kept.valid)


def best_candidates(config: ModelConfig, first: FirstStage, count: int) -> tuple[Proposals, Array]:
    """The best `count` moved anchors of each level, and their levels."""
    moved = moved_anchors(config, first)
    usable = moved._replace(
        valid=moved.valid & large_enough(moved.boxes, config.min_proposal_size or 0)
    )
    # In torchvision a box that is too small still takes up a place.
    competes = moved.valid if config.geometry == "torchvision" else usable.valid
    scores = jnp.where(competes, moved.objectness, -jnp.inf)
    cells = cell_bounds(first.features)
    best = [
        start + lax.top_k(scores[start:end], min(count, end - start))[1]
        for start, end in pairwise((cells * (len(scores) // cells[-1])).tolist())
    ]
    levels = jnp.concatenate([jnp.full_like(indices, i) for i, indices in enumerate(best)])
    return jax.tree.map(lambda x: x[jnp.concatenate(best)], usable), levels


def moved_anchors(config: ModelConfig, first: FirstStage) -> Proposals:
    """Every anchor after the first regression, clipped to the image."""
    anchors = image_anchors(config, first)
    logits, deltas = lax.stop_gradient((first.objectness_logits, first.deltas))
    boxes = ops.clip_boxes(ops.decode_boxes(deltas, anchors.boxes), first.size)
    return Proposals(boxes, logits[:, 1] - logits[:, 0], anchors.valid)


def large_enough(boxes: Array, min_size: float) -> Array:
    """Whether each box has area, and no side under `min_size`."""
    shorter_side = (boxes[..., 2:] - boxes[..., :2]).min(-1)
    return (shorter_side >= min_size) & (shorter_side > 0)
