"""Greedy non-maximum suppression with static shapes.

Candidates are visited in tiles, best first. A tile is checked against the survivors so far, then
against itself. The loop ends as soon as the output is full or the candidates run out.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn.ops.boxes import planar, planar_iou

CPU_TILE = 256  # small enough for the cache, and to stop soon after the output is full
ACCELERATOR_TILE = 2048  # there, each trip of a loop costs more than its arithmetic


class Kept(NamedTuple):
    """`max_output` slots: the survivors by falling score, then padding (index 0)."""

    indices: Array
    valid: Array


class _Candidates(NamedTuple):
    """The last axis runs over boxes."""

    indices: Array
    boxes: Array  # planar
    labels: Array
    valid: Array


@partial(jax.jit, static_argnames=("max_output", "max_candidates"))
def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    max_output: int,
    valid: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    max_candidates: int | None = None,
) -> Kept:
    """Keeps each box whose IoU with every better kept box is at most `iou_threshold`.

    Args:
        boxes: `[N, 4]`.
        scores: `[N]`. Of equal scores the lower index is better; a NaN score is invalid.
        iou_threshold: a box is suppressed strictly above it.
        max_output: the length of the result.
        valid: `[N]`. Invalid boxes are neither kept nor suppress others.
        labels: `[N]` integers, for per-class NMS: only boxes of one label suppress each other.
        max_candidates: consider only this many of the best valid boxes.
    """
    boxes, scores = lax.stop_gradient((jnp.asarray(boxes), jnp.asarray(scores, jnp.float32)))
    if scores.ndim != 1 or boxes.shape != (*scores.shape, 4):
        raise ValueError(f"need boxes [N, 4] and scores [N], not {boxes.shape} and {scores.shape}")
    count = scores.size if max_candidates is None else min(scores.size, max_candidates)
    if count == 0 or max_output == 0:
        return Kept(jnp.zeros(max_output, jnp.int32), jnp.zeros(max_output, bool))

    order, usable = _best_first(scores, valid, count)
    labels = jnp.zeros_like(order) if labels is None else jnp.asarray(labels)[order]
    candidates = _Candidates(order, planar(boxes[order]), labels, usable)
    suppress = partial(_suppress, candidates, iou_threshold, max_output)
    return lax.platform_dependent(
        cpu=partial(suppress, CPU_TILE), default=partial(suppress, ACCELERATOR_TILE)
    )


def _best_first(scores: Array, valid: ArrayLike | None, count: int) -> tuple[Array, Array]:
    usable = ~jnp.isnan(scores) if valid is None else ~jnp.isnan(scores) & jnp.asarray(valid)
    scores = jnp.where(scores == 0, 0, scores)  # `top_k` ranks -0.0 below 0.0
    scores = jnp.maximum(scores, jnp.finfo(jnp.float32).min)  # -inf is kept for the invalid
    order = lax.top_k(jnp.where(usable, scores, -jnp.inf), count)[1]
    return order, usable[order]


def _suppress(candidates: _Candidates, threshold: float, max_output: int, tile_size: int) -> Kept:
    tile_size = min(tile_size, len(candidates.valid))
    tiles = jax.tree.map(partial(_split_into_tiles, size=tile_size), candidates)
    num_valid = candidates.valid.sum()
    shelves = -(-max_output // tile_size)  # survivors are kept in tiles too

    def unfinished(state: tuple[Array, Array, _Candidates]) -> Array:
        i, count, _ = state
        return (i * tile_size < num_valid) & (count < max_output)

    def visit(state: tuple[Array, Array, _Candidates]) -> tuple[Array, Array, _Candidates]:
        i, count, survivors = state
        tile = _take(tiles, i)

        def drop_suppressed(shelf: Array, alive: Array) -> Array:
            return alive & ~_suppresses(_take(survivors, shelf), tile, threshold).any(0)

        alive = lax.fori_loop(0, -(-count // tile_size), drop_suppressed, tile.valid)
        keep = _greedy_within(_suppresses(tile, tile, threshold), alive)
        shelf, slot = divmod(count + keep.cumsum() - 1, tile_size)
        place = jnp.where(keep, shelf, shelves), ..., slot
        survivors = jax.tree.map(lambda x, y: x.at[place].set(y.T, mode="drop"), survivors, tile)
        return i + 1, count + keep.sum(), survivors

    empty = jax.tree.map(lambda x: jnp.zeros((shelves, *x.shape[1:]), x.dtype), tiles)
    _, _, survivors = lax.while_loop(unfinished, visit, (jnp.int32(0), jnp.int32(0), empty))
    return Kept(survivors.indices.ravel()[:max_output], survivors.valid.ravel()[:max_output])


def _split_into_tiles(x: Array, size: int) -> Array:
    """`[..., N]` gives `[tiles, ..., size]`."""
    padded = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % size)])
    return jnp.moveaxis(padded.reshape(*x.shape[:-1], -1, size), -2, 0)


def _take(tiles: _Candidates, i: Array) -> _Candidates:
    return lax.optimization_barrier(jax.tree.map(lambda x: x[i], tiles))


def _suppresses(a: _Candidates, b: _Candidates, threshold: float) -> Array:
    same_label = a.labels[:, None] == b.labels[None]
    return a.valid[:, None] & same_label & (planar_iou(a.boxes, b.boxes) > threshold)


def _greedy_within(suppresses: Array, alive: Array) -> Array:
    """Solves "kept = alive and not suppressed by a better kept box" by iteration.

    Round k settles the first k boxes, so the only fixed point is the greedy result. It takes as
    many rounds as the longest chain of suppressions.
    """
    by_better = jnp.triu(suppresses, 1)

    def refine(state: tuple[Array, Array]) -> tuple[Array, Array]:
        keep = alive & ~(by_better & state[0][:, None]).any(0)
        return keep, (keep != state[0]).any()

    return lax.while_loop(lambda state: state[1], refine, (alive, alive.any()))[0]
