"""The 3x3 convolution that the networks share, and what keeps it within an image's extent."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn.initializers import Initializer

from jrcnn.networks.winograd import winograd_conv

MIN_WINOGRAD_CHANNELS = 16  # with fewer, the transforms cost more than they save


class Conv3x3(nn.Module):
    """Stride 1, zero padding, in the input's dtype. Its parameters are those of `nn.Conv`."""

    features: int
    kernel_init: Initializer

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (3, 3, x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return conv3x3(x, kernel) + bias.astype(x.dtype)[None, None, None]


@jax.jit
def conv3x3(x: Array, kernel: Array) -> Array:
    """`[B, H, W, C]` and `[3, 3, C, K]` give `[B, H, W, K]`, by the platform's fastest way."""
    if x.shape[-1] < MIN_WINOGRAD_CHANNELS:
        return _direct(x, kernel)
    return lax.platform_dependent(x, kernel, cpu=_winograd, default=_direct)


def zero_outside(x: Array, extents: Array) -> Array:
    """Zeroes `[B, H, W, C]` past each image's `(height, width)`.

    A convolution then meets the same zeros at an image's edge on any canvas.
    """
    rows = jnp.arange(x.shape[1])[None] < extents[:, :1]
    columns = jnp.arange(x.shape[2])[None] < extents[:, 1:]
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], x, 0)


def _direct(x: Array, kernel: Array) -> Array:
    return lax.conv_general_dilated(
        x, kernel.astype(x.dtype), (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _winograd(x: Array, kernel: Array) -> Array:
    # The transforms magnify rounding: in bfloat16 the error would be 2e-2.
    return winograd_conv(x.astype(jnp.float32), kernel.astype(jnp.float32)).astype(x.dtype)
