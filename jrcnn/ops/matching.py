"""Assigning candidate boxes (anchors or proposals) to the ground truth."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrcnn.ops.boxes import box_iou

# Equal anchors that all contain a box tie exactly, but their float32 areas differ by rounding.
TIE_TOLERANCE = 1e-5


class Matches(NamedTuple):
    """One entry per candidate. One that is neither positive nor negative is to be ignored."""

    indices: Array  # the true box that it overlaps most, the first of equals; 0 if there is none
    positive: Array
    negative: Array


def match(
    candidates: ArrayLike,
    truth: ArrayLike,
    *,
    positive_iou: float,
    negative_iou: float,
    keep_best: bool = False,
    valid: ArrayLike | None = None,
    truth_valid: ArrayLike | None = None,
) -> Matches:
    """Labels `[N, 4]` candidates by their highest IoU with `[M, 4]` true boxes.

    A candidate is positive at IoU >= `positive_iou` and negative below `negative_iou`. With
    `keep_best`, those that overlap a true box most (all ties) are positive too; a true box that
    touches no valid candidate makes none positive. Invalid candidates are ignored.
    """
    iou = box_iou(truth, candidates)  # candidates last: the long axis is the one to vectorize
    num_truth, num_candidates = iou.shape
    usable = jnp.ones(num_candidates, bool) if valid is None else jnp.asarray(valid)
    if truth_valid is not None:
        iou = jnp.where(jnp.asarray(truth_valid)[:, None], iou, 0)
    iou = jnp.where(usable[None], iou, 0)

    highest = iou.max(0, initial=0)
    positive = (highest >= positive_iou) & (highest > 0)
    if keep_best:
        best = iou.max(1, keepdims=True, initial=0)
        positive |= ((iou >= best * (1 - TIE_TOLERANCE)) & (iou > 0)).any(0)
    index = iou.argmax(0) if num_truth else jnp.zeros(num_candidates, jnp.int32)
    return Matches(index, positive, usable & ~positive & (highest < negative_iou))
