"""RoI max pooling through gather.

A table holds the maximum of every window whose sides are powers of four. Four such windows,
overlapping, cover any interval, so a bin of any size costs one fused pass of 16 gathers. Powers of
two would need only 4 gathers, but a table three times the size, which costs more to fill.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn.ops.boxes import Size
from jrcnn.ops.regions import Span, spans, take_rows

WINDOWS = 4  # along each axis of a bin, and the ratio between one window size and the next
NO_CELL = np.iinfo(np.int32).max
CPU_CHANNELS = 64  # at a time in the backward pass, whose tables then stay in cache
EXACT_CELLS = 4096  # boxes up to this many cells long get a correctly rounded bin size


Level = tuple[Array, Array]  # the maximum of the window at each cell, and where it first stands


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
    return _pool(features, rows, columns)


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
    heights, widths = _window_sizes(features, rows, columns)
    table = _table([level for level, _ in _window_maxima(features, heights, widths)])
    maxima = _reduce_windows(jnp.maximum, partial(take_rows, table), features, rows, columns)
    return jnp.where(_filled(rows, columns), maxima, 0)


def _pool_forward(features: Array, rows: _Bins, columns: _Bins) -> tuple[Array, tuple]:
    pooled = _pool(features, rows, columns)
    return pooled, (features, pooled, rows, columns)


def _pool_backward(residuals: tuple, gradient: Array) -> tuple[Array, None, None]:
    channels = gradient.shape[-1]
    send_back = partial(_send_to_winners, gradient, *residuals)
    few = channels if channels % CPU_CHANNELS else CPU_CHANNELS
    total = lax.platform_dependent(
        cpu=partial(send_back, few), default=partial(send_back, channels)
    )
    return total, None, None


_pool.defvjp(_pool_forward, _pool_backward)


def _send_to_winners(
    gradient: Array, features: Array, pooled: Array, rows: _Bins, columns: _Bins, size: int
) -> Array:
    """The features' gradient, `size` channels at a time."""

    def add_channels(i: Array, total: Array) -> Array:
        part = partial(lax.dynamic_slice_in_dim, start_index=i * size, slice_size=size, axis=-1)
        winners = _winners(part(features), part(pooled), rows, columns)
        targets = jnp.zeros(part(features).size, jnp.float32).at[winners]
        sums = targets.add(
            part(gradient).astype(jnp.float32), mode="drop", wrap_negative_indices=False
        )
        update = sums.reshape(part(features).shape).astype(total.dtype)
        return lax.dynamic_update_slice_in_dim(total, update, i * size, axis=-1)

    return lax.fori_loop(0, features.shape[-1] // size, add_channels, jnp.zeros_like(features))


def _winners(features: Array, pooled: Array, rows: _Bins, columns: _Bins) -> Array:
    """Where each pooled value first stands in its bin, as an index into the flat features."""
    levels = _window_maxima(features, *_window_sizes(features, rows, columns))
    values, cells = map(_table, zip(*levels, strict=True))

    def first_in_window(index: Array) -> Array:
        return jnp.where(take_rows(values, index) == pooled, take_rows(cells, index), NO_CELL)

    winners = _reduce_windows(jnp.minimum, first_in_window, features, rows, columns)
    return jnp.where(_filled(rows, columns), winners, NO_CELL)


def _filled(rows: _Bins, columns: _Bins) -> Array:
    return (rows.end > rows.start)[:, :, None, None] & (columns.end > columns.start)[
        :, None, :, None
    ]


def _reduce_windows(
    combine: Callable[[Array, Array], Array],
    read: Callable[[Array], Array],
    features: Array,
    rows: _Bins,
    columns: _Bins,
) -> Array:
    """Combines what `read` gives for the table's row of each window that covers a bin."""
    height, width, _ = features.shape
    heights, widths = _window_sizes(features, rows, columns)

    def table_rows(i: Array, j: Array) -> Array:
        row_level, y = (a[..., :, None] for a in _window(rows, heights, i[:, None, None]))
        column_level, x = (a[..., None, :] for a in _window(columns, widths, j[:, None, None]))
        index = ((row_level * len(widths) + column_level) * height + y) * width + x
        return lax.optimization_barrier(index)  # or XLA works it out again for every channel

    def one_more(k: Array, best: Array) -> Array:
        return combine(best, read(table_rows(*divmod(jnp.reshape(k, 1), across))[0]))

    best = reduce(combine, map(read, table_rows(*divmod(jnp.arange(WINDOWS**2), WINDOWS))))
    # Only a box far larger than the map has bins that outgrow the table's largest windows.
    down, across = _most_windows(rows, heights), _most_windows(columns, widths)
    return lax.fori_loop(0, jnp.where(down * across > WINDOWS**2, down * across, 0), one_more, best)


def _window_sizes(features: Array, rows: _Bins, columns: _Bins) -> list[list[int]]:
    """For each axis, enough sizes for any bin of a box within the map."""
    sizes = [[1], [1]]
    for powers, cells, bins in zip(sizes, features.shape, (rows, columns), strict=False):
        while powers[-1] * WINDOWS < -(-(cells + 1) // bins.start.shape[1]) + 1:
            powers.append(powers[-1] * WINDOWS)
    return sizes


def _window_maxima(features: Array, heights: list[int], widths: list[int]) -> list[Level]:
    first = features, jnp.arange(features.size).reshape(features.shape)
    tall = accumulate(heights[:-1], partial(_grow, axis=0), initial=first)
    return [
        x for level in tall for x in accumulate(widths[:-1], partial(_grow, axis=1), initial=level)
    ]


def _grow(level: Level, size: int, axis: int) -> Level:
    """From windows of `size` cells along `axis` to the next size."""

    def shifts(x: Array) -> list[Array]:
        # Windows that reach into the padding lie in no bin, so they are never read.
        padding = [(0, (WINDOWS - 1) * size * (i == axis)) for i in range(x.ndim)]
        padded, length = lax.optimization_barrier(jnp.pad(x, padding)), x.shape[axis]
        return [
            lax.slice_in_dim(padded, i * size, i * size + length, axis=axis) for i in range(WINDOWS)
        ]

    values, cells = map(shifts, level)
    best = reduce(jnp.maximum, values)
    winners = [jnp.where(x == best, cell, NO_CELL) for x, cell in zip(values, cells, strict=True)]
    return best, reduce(jnp.minimum, winners)


def _table(levels: Sequence[Array]) -> Array:
    return jnp.stack(lax.optimization_barrier(levels)).reshape(-1, levels[0].shape[-1])


def _window(bins: _Bins, sizes: list[int], i: Array) -> tuple[Array, Array]:
    """The level and first cell of each bin's i-th window; the last one ends with the bin."""
    start, end = bins.start[None], bins.end[None]
    level = sum((end - start >= size for size in sizes[1:]), jnp.zeros_like(start))
    size = jnp.array(sizes)[level]
    return level, jnp.maximum(jnp.minimum(start + i * size, end - size), 0)


def _most_windows(bins: _Bins, sizes: list[int]) -> Array:
    return jnp.maximum(-(-(bins.end - bins.start).max(initial=0) // sizes[-1]), WINDOWS)
