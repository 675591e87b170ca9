"""A convolution in XLA's own operations, and the steps that follow it."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from jrcnn.networks.int8 import sum_dtype


class Form(NamedTuple):
    stride: int = 1
    relu: bool = True
    pool: bool = False  # a 2x2 max pool after the ReLU


def direct(x: Array, kernel: Array, stride: int) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        window_strides=(stride, stride),
        padding=[(len(kernel) // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        preferred_element_type=sum_dtype(x),
    )


def unfolded(x: Array, kernel: Array, stride: int) -> Array:
    """A convolution with no padding, as one matrix product."""
    size = len(kernel)
    rows, columns = x.shape[1] - size + 1, x.shape[2] - size + 1
    taps = [
        x[:, i : i + rows : stride, j : j + columns : stride]
        for i in range(size)
        for j in range(size)
    ]
    windows = lax.collapse(jnp.concatenate(taps, -1), 0, 3)
    y = windows @ lax.collapse(kernel, 0, 3).astype(x.dtype)
    return y.reshape(*taps[0].shape[:3], -1)


def finish(y: Array, bias: Array, extents: Array, form: Form) -> Array:
    y, extents = y + bias.astype(y.dtype)[None, None, None], -(-extents // form.stride)
    y = zero_outside(nn.relu(y) if form.relu else y, extents)
    return max_pool(y, extents) if form.pool else y


def max_pool(x: Array, extents: Array) -> Array:
    # The gradient of `nn.max_pool` is a select-and-scatter, which is slow on CPUs.
    batch, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    x = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    left, right = (jnp.maximum(x[:, :, 0, :, j], x[:, :, 1, :, j]) for j in (0, 1))
    return zero_outside(jnp.maximum(left, right), extents // 2)


def zero_outside(x: Array, extents: Array) -> Array:
    """Zeroes `[B, H, W, C]` past each image's `(height, width)`."""
    rows = jnp.arange(x.shape[1])[None] < extents[:, :1]
    columns = jnp.arange(x.shape[2])[None] < extents[:, 1:]
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], x, 0)
