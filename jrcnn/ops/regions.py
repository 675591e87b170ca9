"""The arguments that the two RoI operators share."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jrcnn.ops.boxes import Size, corners, finite_boxes


class Span(NamedTuple):
    """The boxes along one axis of a feature map, in cells."""

    start: Array  # [R]
    end: Array  # [R]
    bins: int
    limit: ArrayLike  # one, or `[R, 1]`: cells from here on are padding


def spans(
    features: Array,
    boxes: ArrayLike,
    output_size: int | tuple[int, int],
    spatial_scale: ArrayLike,
    extent: Size | None,
) -> tuple[Span, Span]:
    """The vertical and horizontal spans of `boxes`, which get no gradient, as in torchvision."""
    if features.ndim != 3 or jnp.ndim(boxes) != 2:
        raise ValueError(
            f"need features [H, W, C] and boxes [R, 4], not {features.shape} and "
            f"{jnp.shape(boxes)}; use jax.vmap for a batch"
        )
    rows, columns = (output_size, output_size) if isinstance(output_size, int) else output_size
    height, width = features.shape[:2] if extent is None else extent
    x1, y1, x2, y2 = corners(lax.stop_gradient(finite_boxes(boxes)) * spatial_scale)
    return Span(y1, y2, rows, height), Span(x1, x2, columns, width)
