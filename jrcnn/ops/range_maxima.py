"""The maximum of a feature map over each of many rectangles, through gather.

A table holds the maximum of every window whose sides are powers of four. Four such windows,
overlapping, cover any interval, so a bin of any size costs one fused pass of 16 gathers. Powers of
two would need only 4 gathers, but a table three times the size, which costs more to fill.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jrcnn.ops.gather import take_rows

WINDOWS = 4  # along each axis of a bin, and the ratio between one window size and the next
NO_CELL = np.iinfo(np.int32).max

Level = tuple[Array, Array]  # the maximum of the window at each cell, and where it first stands


class Bins(NamedTuple):
    """Half-open intervals of cells along one axis: `[R, bins]`."""

    start: Array
    end: Array


def bin_maxima(features: Array, rows: Bins, columns: Bins) -> Array:
    """`[H, W, C]` gives `[R, rows, columns, C]`; 0 for an empty bin."""
    table = _table([values for values, _ in _levels(features, rows, columns)])
    return _reduce_windows(jnp.maximum, partial(take_rows, table), features, rows, columns, empty=0)


def first_cells(features: Array, maxima: Array, rows: Bins, columns: Bins) -> Array:
    """Where each of `bin_maxima` first stands in its bin, in the flat features, or `NO_CELL`."""
    values, cells = map(_table, zip(*_levels(features, rows, columns), strict=True))

    def first_in_window(index: Array) -> Array:
        return jnp.where(take_rows(values, index) == maxima, take_rows(cells, index), NO_CELL)

    return _reduce_windows(jnp.minimum, first_in_window, features, rows, columns, empty=NO_CELL)


def _reduce_windows(
    combine: Callable[[Array, Array], Array],
    read: Callable[[Array], Array],
    features: Array,
    rows: Bins,
    columns: Bins,
    empty: int,
) -> Array:
    """Combines what `read` gives for the table's row of each window that covers a bin."""
    height, width, _ = features.shape
    heights, widths = _window_sizes(height, rows), _window_sizes(width, columns)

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
    best = lax.fori_loop(0, jnp.where(down * across > WINDOWS**2, down * across, 0), one_more, best)
    filled = (rows.end > rows.start)[:, :, None] & (columns.end > columns.start)[:, None, :]
    return jnp.where(filled[..., None], best, empty)


def _window_sizes(cells: int, bins: Bins) -> list[int]:
    """Enough sizes for any bin of a box within the map."""
    longest, sizes = -(-(cells + 1) // bins.start.shape[1]) + 1, [1]
    while sizes[-1] * WINDOWS < longest:
        sizes.append(sizes[-1] * WINDOWS)
    return sizes


def _levels(features: Array, rows: Bins, columns: Bins) -> list[Level]:
    """One for each window height and width."""

    def grown(level: Level, bins: Bins, axis: int) -> list[Level]:
        sizes = _window_sizes(features.shape[axis], bins)
        return list(accumulate(sizes[:-1], partial(_grow, axis=axis), initial=level))

    first = features, jnp.arange(features.size).reshape(features.shape)
    return [level for tall in grown(first, rows, 0) for level in grown(tall, columns, 1)]


def _grow(level: Level, size: int, axis: int) -> Level:
    """From windows of `size` cells along `axis` to the next size."""
    starts = range(0, WINDOWS * size, size)

    def shifts(x: Array) -> list[Array]:
        # Windows that reach into the padding lie in no bin, so they are never read.
        padding = [(0, starts[-1] if i == axis else 0) for i in range(x.ndim)]
        padded = lax.optimization_barrier(jnp.pad(x, padding))
        return [lax.slice_in_dim(padded, i, i + x.shape[axis], axis=axis) for i in starts]

    values, cells = map(shifts, level)
    best = reduce(jnp.maximum, values)
    winners = [jnp.where(x == best, cell, NO_CELL) for x, cell in zip(values, cells, strict=True)]
    return best, reduce(jnp.minimum, winners)


def _table(levels: Sequence[Array]) -> Array:
    return jnp.stack(lax.optimization_barrier(levels)).reshape(-1, levels[0].shape[-1])


def _window(bins: Bins, sizes: list[int], i: Array) -> tuple[Array, Array]:
    """The level and first cell of each bin's i-th window; the last one ends with the bin."""
    start, end = bins.start[None], bins.end[None]
    level = sum((end - start >= size for size in sizes[1:]), jnp.zeros_like(start))
    size = jnp.array(sizes)[level]
    return level, jnp.maximum(jnp.minimum(start + i * size, end - size), 0)


def _most_windows(bins: Bins, sizes: list[int]) -> Array:
    return jnp.maximum(-(-(bins.end - bins.start).max(initial=0) // sizes[-1]), WINDOWS)
