"""VGG's convolutions. As in the paper, its fc6 and fc7 are the head that sees each RoI."""

import flax.linen as nn
from jax import Array

from jrcnn.networks.convolution import Conv

VGG16_STAGES = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


class VGGTrunk(nn.Module):
    """Stages of 3x3 convolutions, with a 2x2 max pool between them."""

    stages: tuple[tuple[int, ...], ...]

    @nn.compact
    def __call__(self, x: Array, extents: Array) -> list[Array]:
        for stage, widths in enumerate(self.stages, 1):
            for layer, width in enumerate(widths, 1):
                pool = layer == len(widths) and stage < len(self.stages)
                x = Conv(width, pool=pool, name=f"conv{stage}_{layer}")(x, extents)
            extents = extents // 2
        return [x]
