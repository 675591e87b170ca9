"""RoI max pooling through gather.

A table holds the maximum of every window whose sides are powers of two. Two such windows,
overlapping, cover any interval, so a bin of any size costs four gathers.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn.ops.boxes import Size
from jrcnn.ops.regions import Span, spans

Maps = TypeVar("Maps")  # a feature map, or one paired with each value's cell number
EXACT_CELLS = 4096  # boxes up to this many cells long get a correctly rounded bin size


class _Bins(NamedTuple):
    """Half-open intervals of cells along one axis: `[R, bins]`."""

    start: Array
    end: Array


@partial(jax.jit, static_argnames="output_size")
def roi_pool(
    features: ArrayLike,
    boxes: ArrayLike,
    output_size: int | tuple[int, int] = 7,
    spatial_scale: float = 1 / 16,
    *,
    extent: Size | None = None,
) -> Array:
    """The maximum of `[H, W, C]` features in each bin of `[R, 4]` boxes: `[R, rows, columns, C]`.

    As in torchvision, scaled corners are rounded half away from zero and include their last cell,
    an empty bin gives 0, and a bin's gradient goes to its first maximum in row-major order.
    `extent = (height, width)` marks the rest of the map as padding, which is never read.
    """
    features = jnp.asarray(features)
    rows, columns = map(_bins, spans(features, boxes, output_size, spatial_scale, extent))
    filled = (rows.end > rows.start)[:, :, None] & (columns.end > columns.start)[:, None, :]
    return jnp.where(filled[..., None], _pool(features, rows, columns), 0)


def _bins(span: Span) -> _Bins:
    start, end = (lax.round(x, lax.RoundingMethod.AWAY_FROM_ZERO) for x in (span.start, span.end))
    cells = jnp.maximum(end - start + 1, 1)
    # The last bit of the bin size can move an edge by a cell, and XLA's division is not exact.
    exact = jnp.asarray(np.arange(EXACT_CELLS, dtype=np.float32) / np.float32(span.bins))
    looked_up = exact.at[cells.astype(jnp.int32)].get(mode="clip")
    size = jnp.where(cells < EXACT_CELLS, looked_up, cells / span.bins)
    edges = size[:, None] * jnp.arange(span.bins + 1, dtype=jnp.float32)[None]
    bounds = jnp.floor(edges[:, :-1]), jnp.ceil(edges[:, 1:])
    return _Bins(*(jnp.clip(x + start[:, None], 0, span.limit).astype(jnp.int32) for x in bounds))


@jax.custom_vjp
def _pool(features: Array, rows: _Bins, columns: _Bins) -> Array:
    return _reduce_bins(features, jnp.maximum, rows, columns)


def _pool_forward(features: Array, rows: _Bins, columns: _Bins) -> tuple[Array, tuple]:
    height, width, _ = features.shape
    cells = jnp.broadcast_to(jnp.arange(height * width).reshape(height, width, 1), features.shape)
    pooled, winners = _reduce_bins((features, cells), _first_maximum, rows, columns)
    return pooled, (features, winners)


def _pool_backward(residuals: tuple, gradient: Array) -> tuple[Array, None, None]:
    features, winners = residuals
    channels = features.shape[-1]
    targets = winners * channels + jnp.arange(channels).reshape(1, 1, 1, -1)
    total = jnp.zeros(features.size, jnp.float32)
    total = total.at[targets].add(gradient.astype(jnp.float32), mode="promise_in_bounds")
    return total.reshape(features.shape).astype(features.dtype), None, None


_pool.defvjp(_pool_forward, _pool_backward)


def _first_maximum(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    take_b = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
    return jnp.maximum(a[0], b[0]), jnp.where(take_b, b[1], a[1])


def _reduce_bins(
    maps: Maps, combine: Callable[[Maps, Maps], Maps], rows: _Bins, columns: _Bins
) -> Maps:
    """Reduces `maps` over each bin. `combine` must not mind meeting a cell twice."""
    height, width, channels = jax.tree.leaves(maps)[0].shape
    row_levels, column_levels = _levels(height, rows), _levels(width, columns)
    windows = [
        window
        for tall in _doubling_windows(maps, combine, row_levels, axis=0)
        for window in _doubling_windows(tall, combine, column_levels, axis=1)
    ]
    table = jax.tree.map(lambda *x: jnp.stack(x).reshape(-1, channels), *windows)

    def gather(i: ArrayLike, j: ArrayLike) -> Maps:
        row_level, y = (a[:, :, None] for a in _window(rows, row_levels, i))
        column_level, x = (a[:, None, :] for a in _window(columns, column_levels, j))
        index = ((row_level * column_levels + column_level) * height + y) * width + x
        return jax.tree.map(lambda t: t.at[index].get(mode="promise_in_bounds"), table)

    corners = reduce(combine, [gather(i, j) for i in (0, 1) for j in (0, 1)])
    # Only a box far larger than the map has bins that need more windows than the table's two.
    down, across = _most_windows(rows, row_levels), _most_windows(columns, column_levels)
    trips = jnp.where((down > 2) | (across > 2), down * across, 0)
    return lax.fori_loop(
        0, trips, lambda k, best: combine(best, gather(k // across, k % across)), corners
    )


def _levels(cells: int, bins: _Bins) -> int:
    """How many window sizes it takes for two windows to cover any bin of a box within the map."""
    longest = -(-(cells + 1) // bins.start.shape[1]) + 1
    return (longest - 1).bit_length()


def _doubling_windows(
    maps: Maps, combine: Callable[[Maps, Maps], Maps], levels: int, axis: int
) -> list[Maps]:
    windows = [maps]
    for level in range(levels - 1):
        # Windows that wrap around lie in no bin, so they are never read.
        shifted = jax.tree.map(partial(jnp.roll, shift=-(2**level), axis=axis), windows[-1])
        windows.append(combine(windows[-1], shifted))
    return windows


def _window(bins: _Bins, levels: int, i: ArrayLike) -> tuple[Array, Array]:
    """The level and first cell of each bin's i-th window; the last one ends with the bin."""
    level = jnp.clip(31 - lax.clz(bins.end - bins.start), 0, levels - 1)
    first = jnp.minimum(bins.start + (i << level), bins.end - (1 << level))
    return level, jnp.maximum(first, 0)


def _most_windows(bins: _Bins, levels: int) -> Array:
    longest = (bins.end - bins.start).max(initial=0)
    return jnp.maximum(-(-longest // 2 ** (levels - 1)), 2)
