"""The reference boxes that the region proposal network regresses from."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike


def anchor_grid(
    grid_shape: tuple[int, int],
    *,
    stride: ArrayLike,
    sizes: Sequence[float],
    ratios: Sequence[float],
    offset: float = 0.5,
    rounded: bool = False,
) -> Array:
    """Anchors for a feature map of `(rows, columns)`: `[rows, columns, A, 4]`.

    Cell `i` is centred at `(i + offset) * stride`; `stride` may be a `[2]` array, vertical first.
    It has one anchor of area `size ** 2` for each ratio (height over width) and size; sizes vary
    fastest. torchvision's anchors have an offset of 0, and `rounded` half sides.
    """
    halves = anchor_shapes(sizes, ratios) / 2
    halves = halves.round() if rounded else halves
    corners = jnp.asarray(np.hstack([-halves, halves]), jnp.float32)
    y, x = (jnp.indices(grid_shape, jnp.float32) + offset) * jnp.reshape(stride, (-1, 1, 1))
    return jnp.stack([x, y, x, y], -1)[:, :, None] + corners[None, None]


def anchor_shapes(sizes: Sequence[float], ratios: Sequence[float]) -> np.ndarray:
    """The width and height of a cell's anchors: `[A, 2]`."""
    return np.array([(size / math.sqrt(r), size * math.sqrt(r)) for r in ratios for size in sizes])
