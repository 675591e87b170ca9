"""The layer that the networks share: a convolution, and what can be fused with it."""

from functools import partial

import flax.linen as nn
import jax
from jax import Array, lax
from jax.nn.initializers import Initializer, zeros

from jrcnn.networks.cpu_convolution import on_cpu
from jrcnn.networks.int8 import int8_product
from jrcnn.networks.plain_convolution import Form, direct, finish, unfolded

HE_NORMAL = nn.initializers.variance_scaling(2, "fan_in", "normal")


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
            return nn.relu(unfolded(x, kernel, 1) + bias.astype(x.dtype)[None, None, None])
        if self.is_initializing():  # only shapes matter, and this traces fastest
            return finish(direct(x, kernel, self.stride), bias, extents, form)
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
    product = partial(direct, stride=form.stride)
    if scale is not None:
        return finish(int8_product(product, x, kernel, scale), bias, extents, form)
    return lax.platform_dependent(
        cpu=lambda: on_cpu(form, transformed, x, kernel, bias, extents),
        default=lambda: finish(product(x, kernel), bias, extents, form),
    )
