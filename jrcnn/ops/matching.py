"""Assigning candidate boxes (anchors or proposals) to the ground truth."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn.ops.boxes import box_area, box_iou

# Equal anchors that all contain a box tie exactly, but their float32 areas differ by rounding.
TIE_TOLERANCE = 1e-5
TRUTH_PER_PASS = 64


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
    touches no valid candidate makes none positive. Invalid candidates are ignored. Memory grows
    with `N + M`: many true boxes are taken a few at a time.
    """
    truth, count = jnp.asarray(truth), jnp.shape(candidates)[0]
    usable = jnp.ones(count, bool) if valid is None else jnp.asarray(valid)
    if truth_valid is not None:
        truth = jnp.where(jnp.asarray(truth_valid)[:, None], truth, 0)  # no area, so no overlap

    def overlaps(boxes: Array) -> _Overlaps:
        # Candidates last: the long axis is the one to vectorize.
        return _overlaps(jnp.where(usable[None], box_iou(boxes, candidates), 0))

    whole = len(truth) <= TRUTH_PER_PASS
    found = overlaps(truth) if whole else _in_passes(overlaps, lax.stop_gradient(truth))
    positive = (found.highest >= positive_iou) & (found.highest > 0)
    if keep_best:
        positive |= found.is_best
    return Matches(found.indices, positive, usable & ~positive & (found.highest < negative_iou))


class _Overlaps(NamedTuple):
    highest: Array
    indices: Array
    is_best: Array  # for some true box


def _overlaps(iou: Array) -> _Overlaps:
    best = iou.max(1, keepdims=True, initial=0)
    is_best = ((iou >= best * (1 - TIE_TOLERANCE)) & (iou > 0)).any(0)
    index = iou.argmax(0) if len(iou) else jnp.zeros(iou.shape[1], jnp.int32)
    return _Overlaps(lax.stop_gradient(iou).max(0, initial=0), index, is_best)


def _in_passes(overlaps: Callable[[Array], _Overlaps], truth: Array) -> _Overlaps:
    """Stops after the last box with area, so one crowded photo's padding costs the rest nothing."""
    used = jnp.where(box_area(truth) > 0, jnp.arange(len(truth)) + 1, 0).max()
    parts = jnp.pad(truth, ((0, -len(truth) % TRUTH_PER_PASS), (0, 0)))
    parts = parts.reshape(-1, TRUTH_PER_PASS, 4)

    def merge(i: Array, old: _Overlaps) -> _Overlaps:
        new = overlaps(parts[i])
        index = jnp.where(new.highest > old.highest, new.indices + i * TRUTH_PER_PASS, old.indices)
        return _Overlaps(jnp.maximum(old.highest, new.highest), index, old.is_best | new.is_best)

    return lax.fori_loop(0, -(-used // TRUTH_PER_PASS), merge, overlaps(truth[:0]))
