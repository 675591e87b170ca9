"""The reference boxes that the region proposal network regresses from."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array


def anchor_grid(
    grid_shape: tuple[int, int], *, stride: float, sizes: Sequence[float], ratios: Sequence[float]
) -> Array:
    """Anchors for a feature map of `(rows, columns)`: `[rows, columns, A, 4]`.

    Cell `i` is centred at `(i + 0.5) * stride`. It has one anchor of area `size ** 2` for each
    ratio (height over width) and size; sizes vary fastest.
    """
    sides = [(size / math.sqrt(r), size * math.sqrt(r)) for r in ratios for size in sizes]
    offsets = jnp.array([(-w / 2, -h / 2, w / 2, h / 2) for w, h in sides], jnp.float32)
    y, x = (jnp.indices(grid_shape, jnp.float32) + 0.5) * stride
    return jnp.stack([x, y, x, y], -1)[:, :, None] + offsets[None, None]
