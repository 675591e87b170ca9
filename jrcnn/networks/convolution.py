"""The layer that the networks share: a 3x3 convolution, ReLU, and maybe a 2x2 max pool."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn.initializers import Initializer

from jrcnn.networks import winograd
from jrcnn.networks.int8 import int8_product, sum_dtype


class ConvReLU(nn.Module):
    """`conv_relu` with the parameters of `nn.Conv`, and any forms derived from them at load."""

    features: int
    kernel_init: Initializer
    pool: bool = False

    @nn.compact
    def __call__(self, x: Array, extents: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (3, 3, x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if self.is_initializing():  # only shapes matter, and this traces fastest
            return _finish(_direct(x, kernel), bias, extents, self.pool)
        derived: list = [self.get_variable("params", name) for name in ("winograd", "scale")]
        return conv_relu(x, kernel, bias, extents, self.pool, *derived)


@partial(jax.jit, static_argnames="pool")
def conv_relu(
    x: Array,
    kernel: Array,
    bias: Array,
    extents: Array,
    pool: bool = False,
    transformed: Array | None = None,
    scale: Array | None = None,
) -> Array:
    """`[B, H, W, C]` gives `[B, H, W, K]`, or half of each side with `pool`, in the same dtype.

    The input must be zero past each image's `extents`, and so is the result: the next convolution
    then meets the same zeros at the image's edge on any canvas. `transformed` may hold
    `winograd.transform_kernel(kernel)`, to save a CPU that work. An int8 kernel has a `scale`.
    """
    if scale is not None:
        return _finish(int8_product(_direct, x, kernel, scale), bias, extents, pool)
    return lax.platform_dependent(
        cpu=lambda: _banded(pool, transformed, x, kernel, bias, extents),
        default=lambda: _finish(_direct(x, kernel), bias, extents, pool),
    )


def zero_outside(x: Array, extents: Array) -> Array:
    """Zeroes `[B, H, W, C]` past each image's `(height, width)`."""
    rows = jnp.arange(x.shape[1])[None] < extents[:, :1]
    columns = jnp.arange(x.shape[2])[None] < extents[:, 1:]
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], x, 0)


def _direct(x: Array, kernel: Array) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        window_strides=(1, 1),
        padding="SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        preferred_element_type=sum_dtype(x),
    )


def _finish(y: Array, bias: Array, extents: Array, pool: bool) -> Array:
    y = zero_outside(nn.relu(y + bias.astype(y.dtype)[None, None, None]), extents)
    return _max_pool(y, extents) if pool else y


def _max_pool(x: Array, extents: Array) -> Array:
    # The gradient of `nn.max_pool` is a select-and-scatter, which is slow on CPUs.
    batch, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    x = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    left, right = (jnp.maximum(x[:, :, 0, :, j], x[:, :, 1, :, j]) for j in (0, 1))
    return zero_outside(jnp.maximum(left, right), extents // 2)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _banded(
    pool: bool, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> Array:
    def finish(band: Array, image: Array, top: Array) -> Array:
        return _finish(band, bias, (extents[image] - jnp.stack([top, 0]))[None], pool)

    weights = winograd.transform_kernel(kernel) if transformed is None else transformed
    return winograd.convolve(x, weights, finish, shrink=2 if pool else 1)


def _banded_forward(
    pool: bool, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> tuple[Array, tuple]:
    y = _banded(False, transformed, x, kernel, bias, extents)
    return _max_pool(y, extents) if pool else y, (x, kernel, bias, extents, y)


def _banded_backward(pool: bool, residuals: tuple, dy: Array) -> tuple:
    x, kernel, bias, extents, y = residuals
    if pool:
        [dy] = jax.vjp(partial(_max_pool, extents=extents), y)[1](dy)
    dy = jnp.where(y > 0, dy, 0)
    mirrored = winograd.transform_kernel(kernel[::-1, ::-1].swapaxes(2, 3))
    dx = winograd.convolve(dy, mirrored, lambda band, image, top: band)
    dkernel, dbias = winograd.kernel_gradient(x, dy), dy.sum((0, 1, 2), dtype=jnp.float32)
    return None, dx, dkernel.astype(kernel.dtype), dbias.astype(bias.dtype), None


_banded.defvjp(_banded_forward, _banded_backward)
