"""The fastest way on a CPU for each shape of convolution, gradients included."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jrcnn.networks import winograd
from jrcnn.networks.plain_convolution import Form, direct, finish, max_pool, unfolded, zero_outside

MAX_UNFOLDED = 2**22  # entries; past the cache, `lax.conv` is faster on a CPU
MAX_STACKED = 64  # pixels in each map


def on_cpu(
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
        y = unfolded(jnp.pad(x, ((0, 0), rim, rim, (0, 0))), kernel, form.stride)
    else:
        y = direct(x, kernel, form.stride)
    return finish(y, bias, extents, form)


def _stacked(
    form: Form, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> Array:
    """Small maps, such as RoIs', as one tall image with a row of zeros under each."""
    batch, height, width, _ = x.shape
    tall = lax.collapse(jnp.pad(x, ((0, 0), (0, 1), (0, 0), (0, 0))), 0, 2)[None]
    y = _banded(form, transformed, tall, kernel, bias, jnp.array([tall.shape[1:3]]))
    return zero_outside(y.reshape(batch, height + 1, width, -1)[:, :height], extents)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _banded(
    form: Form, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> Array:
    def store(band: Array, image: Array, top: Array) -> Array:
        return finish(band, bias, (extents[image] - jnp.stack([top, 0]))[None], form)

    weights = winograd.transform_kernel(kernel) if transformed is None else transformed
    return winograd.convolve(x, weights, store, shrink=2 if form.pool else 1)


def _banded_forward(
    form: Form, transformed: Array | None, x: Array, kernel: Array, bias: Array, extents: Array
) -> tuple[Array, tuple]:
    y = _banded(form._replace(pool=False), transformed, x, kernel, bias, extents)
    residuals = x, kernel, bias, extents, y if form.relu or form.pool else None
    return max_pool(y, extents) if form.pool else y, residuals


def _banded_backward(form: Form, residuals: tuple, dy: Array) -> tuple:
    x, kernel, bias, extents, y = residuals
    if form.pool:
        # A CPU would round to bfloat16 after each of this gradient's many small steps.
        _, unpool = jax.vjp(partial(max_pool, extents=extents), y.astype(jnp.float32))
        dy = unpool(dy.astype(jnp.float32))[0].astype(y.dtype)
    dy = jnp.where(y > 0, dy, 0) if form.relu else zero_outside(dy, extents)
    mirrored = winograd.transform_kernel(kernel[::-1, ::-1].swapaxes(2, 3))
    dx = winograd.convolve(dy, mirrored, lambda band, image, top: band)
    dkernel, dbias = winograd.kernel_gradient(x, dy), dy.sum((0, 1, 2), dtype=jnp.float32)
    return None, dx, dkernel.astype(kernel.dtype), dbias.astype(bias.dtype), None


_banded.defvjp(_banded_forward, _banded_backward)
