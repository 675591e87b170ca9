"""VGG, cut in two as in the paper: the convolutions see the image, fc6 and fc7 see each RoI."""

import flax.linen as nn
from jax import Array

from jrcnn.networks.convolution import Conv3x3, zero_outside

VGG16_STAGES = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


class VGGTrunk(nn.Module):
    """Stages of 3x3 convolutions, with a 2x2 max pool between them."""

    stages: tuple[tuple[int, ...], ...]

    @nn.compact
    def __call__(self, x: Array, extents: Array) -> Array:
        for stage, widths in enumerate(self.stages, 1):
            if stage > 1:
                x, extents = _max_pool(x), extents // 2
            for layer, width in enumerate(widths, 1):
                conv = Conv3x3(width, nn.initializers.he_normal(), name=f"conv{stage}_{layer}")
                x = nn.relu(conv(zero_outside(x, extents)))
        return zero_outside(x, extents)


class VGGHead(nn.Module):
    """fc6 and fc7: `[R, 7, 7, C]` gives `[R, width]`."""

    width: int

    @nn.compact
    def __call__(self, pooled: Array, dropout: float) -> Array:
        x = pooled.reshape(len(pooled), -1)
        for name in ("fc6", "fc7"):
            x = nn.relu(nn.Dense(self.width, dtype=x.dtype, name=name)(x))
            x = nn.Dropout(dropout, deterministic=False)(x)
        return x


def _max_pool(x: Array) -> Array:
    # The gradient of `nn.max_pool` is a select-and-scatter, which is slow on CPUs.
    batch, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))
