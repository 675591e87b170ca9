"""RoIAlign: bilinear samples on a regular grid in each bin, averaged."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn.ops.boxes import Size
from jrcnn.ops.regions import Span, spans, take_rows


@partial(jax.jit, static_argnames=("output_size", "sampling_ratio", "aligned"))
def roi_align(
    features: ArrayLike,
    boxes: ArrayLike,
    output_size: int | tuple[int, int] = 7,
    spatial_scale: float = 1 / 16,
    sampling_ratio: int = 2,
    aligned: bool = True,
    *,
    extent: Size | None = None,
) -> Array:
    """Resamples `[H, W, C]` features in `[R, 4]` boxes: `[R, rows, columns, C]`.

    As in torchvision, a bin is the mean of `sampling_ratio ** 2` samples, and a sample more than
    one cell outside the map is 0. With `aligned`, cell `i` is centred at `i + 0.5`; without, at
    `i`, and boxes are at least one cell wide. `extent = (height, width)` marks the rest of the
    map as padding, which is never read.
    """
    if sampling_ratio < 1:
        raise ValueError(
            f"sampling_ratio must be at least 1, not {sampling_ratio}: a number of samples that "
            "follows each box's size has no static shape"
        )
    features = jnp.asarray(features)
    rows, columns = (
        _taps(span, sampling_ratio, aligned)
        for span in spans(features, boxes, output_size, spatial_scale, extent)
    )
    _, width, channels = features.shape
    taps = [
        (y[:, :, None] * width + x[:, None, :], y_weight[:, :, None] * x_weight[:, None, :])
        for y, y_weight in rows
        for x, x_weight in columns
    ]
    index, weights = map(jnp.stack, zip(*taps, strict=True))
    table = features.reshape(-1, channels).astype(jnp.float32)
    return _weighted_sum(table, index, weights[..., None]).astype(features.dtype)


@jax.custom_vjp
def _weighted_sum(table: Array, index: Array, weights: Array) -> Array:
    # A sum of gathers fuses into one pass; a single gather of all taps would be stored whole.
    terms = [take_rows(table, rows) * weight for rows, weight in zip(index, weights, strict=True)]
    return sum(terms[1:], terms[0])


def _weighted_sum_backward(inputs: tuple, gradient: Array) -> tuple[Array, None, None]:
    table, index, weights = inputs

    def add_tap(total: Array, tap: tuple[Array, Array]) -> tuple[Array, None]:
        return total.at[tap[0]].add(tap[1] * gradient, mode="promise_in_bounds"), None

    # In a loop, the taps share one temporary.
    return lax.scan(add_tap, jnp.zeros_like(table), (index, weights))[0], None, None


_weighted_sum.defvjp(lambda *inputs: (_weighted_sum(*inputs), inputs), _weighted_sum_backward)


def _taps(span: Span, samples: int, aligned: bool) -> list[tuple[Array, Array]]:
    """The cells that each bin reads along one axis and their weights, as `[R, bins]` pairs."""
    start = span.start - 0.5 if aligned else span.start
    length = span.end - span.start if aligned else jnp.maximum(span.end - span.start, 1)
    bin_size = (length / span.bins)[:, None]
    last = jnp.maximum(span.limit - 1, 0)
    taps = []
    for i in range(samples):
        position = start[:, None] + bin_size * (jnp.arange(span.bins)[None] + (i + 0.5) / samples)
        weight = ((position >= -1) & (position <= span.limit)) / samples
        position = jnp.clip(position, 0, last)
        low = position.astype(jnp.int32)
        fraction = position - low
        taps += [(low, weight * (1 - fraction)), (jnp.minimum(low + 1, last), weight * fraction)]
    return taps
