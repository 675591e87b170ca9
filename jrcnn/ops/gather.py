"""The gather that RoI pooling and the CPU convolution are built on."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike


def take_rows(table: Array, index: Array) -> Array:
    """`table[index]` with no checks, which would keep XLA from vectorizing it."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def level_table(levels: Sequence[Array], level: ArrayLike) -> tuple[Array, Array, Array]:
    """The cells of `[H, W, C]` maps as one float32 table, and `level`'s first row and width."""
    table = jnp.concatenate([lax.collapse(x, 0, 2) for x in levels]).astype(jnp.float32)
    starts = jnp.asarray(cell_bounds(levels))
    return table, starts[level], jnp.array([x.shape[1] for x in levels])[level]


def cell_bounds(levels: Sequence[Array]) -> np.ndarray:
    """The number of each level's first cell, and then how many there are in all."""
    return np.cumsum([0, *(x.shape[0] * x.shape[1] for x in levels)])
