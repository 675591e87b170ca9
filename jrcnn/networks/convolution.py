"""The layer that the networks share: a convolution, and what can be fused with it."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn.initializers import Initializer, zeros

from jrcnn.networks import winograd
from jrcnn.networks.int8 import int8_product, sum_dtype

HE_NORMAL = nn.initializers.variance_scaling(2, "fan_in", "normal")
MAX_UNFOLDED = 2**22  # entries; past the cache, `lax.conv` is faster on a CPU
MAX_STACKED = 64  # pixels in each map


class Form(NamedTuple):
    stride: int = 1
    relu: bool = True
    pool: bool = False  # a 2x2 max pool after the ReLU


class Conv(nn.Module):
    """`convolve` with the parameters of `nn.Conv`, and any forms derived from them at load."""

    features: int | None = None  # None is as many as the input has
    size: int = 3
    stride: int = 1
    relu: bool = True
    pool: bool = False
    kernel_init: Initializer = HE_NORMAL
    norm_init: Initializer | None = None  # for a frozen batch norm's scale; its shift is the bias

    @nn.compact
    def __call__(self, x: Array, extents: Array | None) -> Array:
        """With no `extents`, `x` holds patches, and the result lacks their rims."""
        features = self.features or x.shape[-1]
        form = Form(self.stride, self.relu, self.pool)
        kernel = self.param("kernel", self.kernel_init, (*[self.size] * 2, x.shape[-1], features))
        bias = self.param("norm_shift" if self.norm_init else "bias", zeros, (features,))
        if self.norm_init and (self.is_initializing() or self.has_variable("params", "norm_scale")):
            scale = self.param("norm_scale", self.norm_init, (features,))
            kernel = kernel * scale[None, None, None]
        if extents is None:
            return nn.relu(_unfolded(x, kernel, 1) + bias.astype(x.dtype)[None, None, None])
        if self.is_initializing():  # only shapes matter, and this traces fastest
            return _finish(_direct(x, kernel, self.stride), bias, extents, form)
        derived: list = [self.get_variable("params", name) for name in ("winograd", "scale")]
        return convolve(x, kernel, bias, extents, form, *derived)


@partial(jax.jit, static_argnames="form")
def convolve(
    x: Array,
    kernel: Array,
    bias: Array,
    extents: Array,
    form: Form,
    transformed: Array | None = None,
    scale: Array | None = None,
) -> Array:
    """`[B, H, W, C]`, padded by half the kernel, gives `[B, h, w, K]` in the same dtype.

    The input must be zero past each image's `extents`, and so is the result: the next convolution
    then meets the same zeros at the image's edge on any canvas. `transformed` may hold
    `winograd.transform_kernel(kernel)`, to save a CPU that work. An int8 kernel has a `scale`.
    """
    direct = partial(_direct, stride=form.stride)
    if scale is not None:
        return _finish(int8_product(direct, x, kernel, scale), bias, extents, form)
    return lax.platform_dependent(
        cpu=lambda: _on_cpu(form, transformed, x, kernel, bias, extents),
        default=lambda: _finish(direct(x, kernel), bias, extents, form),
    )


def zero_outside(x: Array, extents: Array) -> Array:
    """Zeroes `[B, H, W, C]` past each image's `(height, width)`."""
    rows = jnp.arange(x.shape[1])[None] < extents[:, :1]
    columns = jnp.arange(x.shape[2])[None] < extents[:, 1:]
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], x, 0)


def _on_cpu(
    form: Form, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> Array:
    batch, height, width, channels = x.shape
    size, rim = len(kernel), (len(kernel) // 2,) * 2
    # On few pixels, transforming the kernel costs more than it saves.
    pays = transformed is not None or batch * height * width >= 1.5 * channels
    if (size, form.stride) == (3, 1) and pays:
        stack = batch > 1 and height * width <= MAX_STACKED and not form.pool
        return (_stacked if stack else _banded)(form, transformed, x, kernel, bias, extents)
    # XLA's gradient of a product is two or three times as fast as that of a convolution.
    if size == 1 or x.size * (size / form.stride) ** 2 <= MAX_UNFOLDED:
        y = _unfolded(jnp.pad(x, ((0, 0), rim, rim, (0, 0))), kernel, form.stride)
    else:
        y = _direct(x, kernel, form.stride)
    return _finish(y, bias, extents, form)


def _direct(x: Array, kernel: Array, stride: int) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        window_strides=(stride, stride),
        padding=[(len(kernel) // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        preferred_element_type=sum_dtype(x),
    )


def _unfolded(x: Array, kernel: Array, stride: int) -> Array:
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


def _stacked(
    form: Form, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> Array:
    """Small maps, such as RoIs', as one tall image with a row of zeros under each."""
    batch, height, width, _ = x.shape
    tall = lax.collapse(jnp.pad(x, ((0, 0), (0, 1), (0, 0), (0, 0))), 0, 2)[None]
    y = _banded(form, transformed, tall, kernel, bias, jnp.array([tall.shape[1:3]]))
    return zero_outside(y.reshape(batch, height + 1, width, -1)[:, :height], extents)


def _finish(y: Array, bias: Array, extents: Array, form: Form) -> Array:
    y, extents = y + bias.astype(y.dtype)[None, None, None], -(-extents // form.stride)
    y = zero_outside(nn.relu(y) if form.relu else y, extents)
    return _max_pool(y, extents) if form.pool else y


def _max_pool(x: Array, extents: Array) -> Array:
    # The gradient of `nn.max_pool` is a select-and-scatter, which is slow on CPUs.
    batch, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    x = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    left, right = (jnp.maximum(x[:, :, 0, :, j], x[:, :, 1, :, j]) for j in (0, 1))
    return zero_outside(jnp.maximum(left, right), extents // 2)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _banded(
    form: Form, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> Array:
    def finish(band: Array, image: Array, top: Array) -> Array:
        return _finish(band, bias, (extents[image] - jnp.stack([top, 0]))[None], form)

    weights = winograd.transform_kernel(kernel) if transformed is None else transformed
    return winograd.convolve(x, weights, finish, shrink=2 if form.pool else 1)


def _banded_forward(
    form: Form, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> tuple[Array, tuple]:
    y = _banded(form._replace(pool=False), transformed, x, kernel, bias, extents)
    residuals = x, kernel, bias, extents, y if form.relu or form.pool else None
    return _max_pool(y, extents) if form.pool else y, residuals


def _banded_backward(form: Form, residuals: tuple, dy: Array) -> tuple:
    x, kernel, bias, extents, y = residuals
    if form.pool:
        [dy] = jax.vjp(partial(_max_pool, extents=extents), y)[1](dy)
    dy = jnp.where(y > 0, dy, 0) if form.relu else zero_outside(dy, extents)
    mirrored = winograd.transform_kernel(kernel[::-1, ::-1].swapaxes(2, 3))
    dx = winograd.convolve(dy, mirrored, lambda band, image, top: band)
    dkernel, dbias = winograd.kernel_gradient(x, dy), dy.sum((0, 1, 2), dtype=jnp.float32)
    return None, dx, dkernel.astype(kernel.dtype), dbias.astype(bias.dtype), None


_banded.defvjp(_banded_forward, _banded_backward)
