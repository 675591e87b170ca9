"""VGG, cut in two as in the paper: the convolutions see the image, fc6 and fc7 see each RoI."""

from collections.abc import Callable

import flax.linen as nn
from jax import Array

from jrcnn.networks.convolution import ConvReLU, zero_outside
from jrcnn.networks.dense import Dense

VGG16_STAGES = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
HE_NORMAL = nn.initializers.variance_scaling(2, "fan_in", "normal")


class VGGTrunk(nn.Module):
    """Stages of 3x3 convolutions, with a 2x2 max pool between them."""

    stages: tuple[tuple[int, ...], ...]

    @nn.compact
    def __call__(self, x: Array, extents: Array) -> Array:
        x = zero_outside(x, extents)
        for stage, widths in enumerate(self.stages, 1):
            for layer, width in enumerate(widths, 1):
                pool = layer == len(widths) and stage < len(self.stages)
                x = ConvReLU(width, HE_NORMAL, pool, name=f"conv{stage}_{layer}")(x, extents)
            extents = extents // 2
        return x


class VGGHead(nn.Module):
    """fc6 and fc7: `[R, 7, 7, C]` gives `[R, width]`."""

    width: int

    @nn.compact
    def __call__(self, pooled: Array, dropout: Callable[[Array, int], Array]) -> Array:
        x = pooled.reshape(len(pooled), -1)
        for layer in (6, 7):
            x = dropout(nn.relu(Dense(self.width, HE_NORMAL, name=f"fc{layer}")(x)), layer)
        return x
