"""The feature pyramid network (Lin et al., 2017)."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
from jax import Array

from jrcnn.networks.convolution import Conv
from jrcnn.networks.dense import LECUN_UNIFORM


class FeaturePyramid(nn.Module):
    """Adds each of a body's last maps to the finer one, and thins the coarsest to make one more."""

    body: Callable[..., nn.Module]  # its maps' strides are 4, 8 and so on
    channels: int
    inputs: int

    @nn.compact
    def __call__(self, x: Array, extents: Array) -> list[Array]:
        maps = list(enumerate(self.body(name="body")(x, extents), 2))[-self.inputs :]
        conv = partial(Conv, self.channels, kernel_init=LECUN_UNIFORM, relu=False)
        levels, above = [], None
        for level, features in reversed(maps):
            cells = extents >> level
            merged = conv(size=1, name=f"lateral{level}")(features, cells)
            above = merged if above is None else merged + above.repeat(2, 1).repeat(2, 2)
            levels.append(conv(name=f"output{level}")(above, cells))
        return [*reversed(levels), levels[0][:, ::2, ::2]]
