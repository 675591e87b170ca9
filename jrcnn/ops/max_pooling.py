"""RoI max pooling, with torchvision's bins and gradient."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn.ops.boxes import Size
from jrcnn.ops.range_maxima import Bins, bin_maxima, first_cells
from jrcnn.ops.regions import Span, spans

CPU_CHANNELS = 64  # at a time in the backward pass, whose tables then stay in cache
EXACT_CELLS = 4096  # boxes up to this many cells long get a correctly rounded bin size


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
    if features.dtype != jnp.bfloat16:
        return _pool(features, rows, columns)
    # A CPU widens bfloat16 for each comparison; doing it once is five times faster, and as exact.
    return lax.platform_dependent(
        cpu=lambda: _pool(features.astype(jnp.float32), rows, columns).astype(features.dtype),
        default=lambda: _pool(features, rows, columns),
    )


def _bins(span: Span) -> Bins:
    start, end = (lax.round(x, lax.RoundingMethod.AWAY_FROM_ZERO) for x in (span.start, span.end))
    cells = jnp.maximum(end - start + 1, 1)
    # The last bit of the bin size can move an edge by a cell, and XLA's division is not exact.
    exact = jnp.asarray(np.arange(EXACT_CELLS, dtype=np.float32) / np.float32(span.bins))
    looked_up = exact.at[cells.astype(jnp.int32)].get(mode="clip")
    size = jnp.where(cells < EXACT_CELLS, looked_up, cells / span.bins)
    edges = size[:, None] * jnp.arange(span.bins + 1, dtype=jnp.float32)[None]
    bounds = jnp.floor(edges[:, :-1]), jnp.ceil(edges[:, 1:])
    return Bins(*(jnp.clip(x + start[:, None], 0, span.limit).astype(jnp.int32) for x in bounds))


def _forward(features: Array, rows: Bins, columns: Bins) -> tuple[Array, tuple]:
    pooled = bin_maxima(features, rows, columns)
    return pooled, (features, pooled, rows, columns)


def _backward(residuals: tuple, gradient: Array) -> tuple[Array, None, None]:
    send: Callable = partial(_send_to_winners, gradient, *residuals)
    channels = gradient.shape[-1]
    few = channels if channels % CPU_CHANNELS else CPU_CHANNELS
    return lax.platform_dependent(cpu=lambda: send(few), default=lambda: send(channels)), None, None


_pool = jax.custom_vjp(bin_maxima)
_pool.defvjp(_forward, _backward)


def _send_to_winners(
    gradient: Array, features: Array, pooled: Array, rows: Bins, columns: Bins, size: int
) -> Array:
    """The features' gradient, `size` channels at a time."""

    def add_channels(i: Array, total: Array) -> Array:
        part = partial(lax.dynamic_slice_in_dim, start_index=i * size, slice_size=size, axis=-1)
        maps, updates = part(features), part(gradient).astype(jnp.float32)
        winners = first_cells(maps, part(pooled), rows, columns)
        targets = jnp.zeros(maps.size, jnp.float32).at[winners]
        sums = targets.add(updates, mode="drop", wrap_negative_indices=False).astype(total.dtype)
        return lax.dynamic_update_slice_in_dim(total, sums.reshape(maps.shape), i * size, axis=-1)

    return lax.fori_loop(0, features.shape[-1] // size, add_channels, jnp.zeros_like(features))
