"""The gather that RoI pooling and the CPU convolution are built on."""

from jax import Array


def take_rows(table: Array, index: Array) -> Array:
    """`table[index]` with no checks, which would keep XLA from vectorizing it."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
