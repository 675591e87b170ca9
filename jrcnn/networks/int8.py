"""Products in 8-bit integers, for inference. Scales come from the values, not from calibration."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

LEVELS = 127


def quantize(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """`x` as int8 values and their scales, each shared along `axes`."""
    x = x.astype(jnp.float32)
    largest = jnp.abs(x).max(axes, keepdims=True)
    scale = jnp.where(largest > 0, largest / LEVELS, 1)
    return jnp.round(x / scale).astype(jnp.int8), scale


def quantize_kernel(kernel: Array) -> tuple[Array, Array]:
    """One scale for each output channel."""
    return quantize(kernel, tuple(range(kernel.ndim - 1)))


def int8_product(
    product: Callable[[Array, Array], Array], x: Array, kernel: Array, kernel_scale: Array
) -> Array:
    """`product(x, kernel)`, with a scale for each image or RoI, so batch mates do not matter."""
    values, scale = quantize(x, tuple(range(1, x.ndim)))
    return (product(values, kernel).astype(jnp.float32) * (scale * kernel_scale)).astype(x.dtype)


def sum_dtype(x: Array) -> jnp.dtype:
    return jnp.dtype(jnp.int32) if x.dtype == jnp.int8 else x.dtype
