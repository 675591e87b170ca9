"""RoIAlign: bilinear samples on a regular grid in each bin, averaged."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn.ops.boxes import Size, box_area, finite_boxes
from jrcnn.ops.gather import level_table, take_rows
from jrcnn.ops.regions import Span, spans

CANONICAL_CELLS = 14  # FPN pools a box of 224 pixels from the map of stride 16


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
    features = jnp.asarray(features)
    on_map = spans(features, boxes, output_size, spatial_scale, extent)
    return _resample([features], 0, on_map, sampling_ratio, aligned)


@partial(jax.jit, static_argnames=("output_size", "strides", "sampling_ratio", "aligned"))
def pyramid_roi_align(
    levels: Sequence[Array],
    boxes: ArrayLike,
    output_size: int | tuple[int, int] = 7,
    strides: tuple[int, ...] = (4, 8, 16, 32),
    sampling_ratio: int = 2,
    aligned: bool = True,
    *,
    extents: ArrayLike | None = None,
) -> Array:
    """`roi_align` of each box in one of several `[H, W, C]` maps, all through one gather.

    As in the FPN paper, a box takes the coarsest map on which the root of its area is at least 14
    cells, or else the finest. `strides` rise. `extents` has a `(height, width)` for each map.
    """
    if len(levels) != len(strides):
        raise ValueError(f"need a stride for each of the {len(levels)} maps, not {strides}")
    side = jnp.sqrt(box_area(lax.stop_gradient(finite_boxes(boxes)))) * (1 + 1e-6)
    level = sum((side >= CANONICAL_CELLS * s for s in strides[1:]), jnp.zeros(len(side), int))
    limits = jnp.asarray([x.shape[:2] for x in levels] if extents is None else extents)[level]
    scale = 1 / jnp.array(strides, jnp.float32)[level, None]
    on_map = spans(levels[0], boxes, output_size, scale, (limits[:, :1], limits[:, 1:]))
    return _resample(levels, level[None, :, None], on_map, sampling_ratio, aligned)


def _resample(
    levels: Sequence[Array],
    level: ArrayLike,
    on_map: tuple[Span, Span],
    samples: int,
    aligned: bool,
) -> Array:
    if samples < 1:
        raise ValueError(
            f"sampling_ratio must be at least 1, not {samples}: a number of samples that "
            "follows each box's size has no static shape"
        )
    (y, y_weight), (x, x_weight) = (_taps(span, samples, aligned) for span in on_map)
    table, start, width = level_table(levels, level)
    index = _outer(jnp.add, start + y * width, x)
    weights = _outer(jnp.multiply, y_weight, x_weight)[..., None]
    return _weighted_sum(table, index, weights).astype(levels[0].dtype)


@jax.custom_vjp
def _weighted_sum(table: Array, index: Array, weights: Array) -> Array:
    # A sum of gathers fuses into one pass; a single gather of all taps would be stored whole.
    # So would each of them, if the sum were fused into a reader that reads it twice.
    terms = [take_rows(table, rows) * weight for rows, weight in zip(index, weights, strict=True)]
    return lax.optimization_barrier(sum(terms[1:], terms[0]))


def _weighted_sum_backward(inputs: tuple, gradient: Array) -> tuple[Array, None, None]:
    table, index, weights = inputs

    def add_tap(total: Array, tap: tuple[Array, Array]) -> tuple[Array, None]:
        return total.at[tap[0]].add(tap[1] * gradient, mode="promise_in_bounds"), None

    # In a loop, the taps share one temporary.
    return lax.scan(add_tap, jnp.zeros_like(table), (index, weights))[0], None, None


_weighted_sum.defvjp(lambda *inputs: (_weighted_sum(*inputs), inputs), _weighted_sum_backward)


def _taps(span: Span, samples: int, aligned: bool) -> tuple[Array, Array]:
    """The cells that each bin reads along one axis, and their weights: `[taps, R, bins]`."""
    start = span.start - 0.5 if aligned else span.start
    length = span.end - span.start if aligned else jnp.maximum(span.end - span.start, 1)
    sample, _, bin_number = jnp.indices((samples, 1, span.bins))
    steps = bin_number + (sample + 0.5) / samples
    position = start[None, :, None] + (length / span.bins)[None, :, None] * steps
    limit = jnp.reshape(span.limit, (1, -1, 1))
    weight = ((position >= -1) & (position <= limit)) / samples

    last = jnp.maximum(limit - 1, 0)
    position = jnp.clip(position, 0, last)
    low = position.astype(jnp.int32)
    fraction = position - low
    cells = jnp.concatenate([low, jnp.minimum(low + 1, last)])
    return cells, jnp.concatenate([weight * (1 - fraction), weight * fraction])


def _outer(combine: Callable[[Array, Array], Array], rows: Array, columns: Array) -> Array:
    """Every row tap with every column tap: `[taps ** 2, R, rows, columns]`."""
    pairs = combine(rows[:, None, :, :, None], columns[None, :, :, None, :])
    return lax.optimization_barrier(lax.collapse(pairs, 0, 2))
