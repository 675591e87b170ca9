"""ResNet (He et al., 2015) with frozen batch norm, and the stride in each 3x3 convolution."""

from functools import partial

import flax.linen as nn
from jax import Array

from jrcnn.networks.convolution import Conv
from jrcnn.networks.plain_convolution import zero_outside

NormedConv = partial(Conv, norm_init=nn.initializers.ones)


class ResNet(nn.Module):
    """Gives its four stages' maps, at strides 4 to 32. Extents must be multiples of 32."""

    depths: tuple[int, ...]
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array, extents: Array) -> list[Array]:
        x = NormedConv(64, size=7, stride=2, name="stem")(x, extents)
        extents = extents // 4
        x = zero_outside(nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1))), extents)
        maps = []
        for stage, depth in enumerate(self.depths):
            for number in range(depth):
                stride = 2 if stage > 0 and number == 0 else 1
                name = f"layer{stage + 1}_{number}"
                x = Block(64 << stage, stride, self.bottleneck, name=name)(x, extents)
                extents = extents // stride
            maps.append(x)
        return maps


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array, extents: Array) -> Array:
        width, stride, after = self.width, self.stride, extents // self.stride
        # A new block passes its input through: with no statistics, deep sums would explode.
        last = partial(Conv, relu=False, norm_init=nn.initializers.zeros)
        if self.bottleneck:
            y = NormedConv(width, size=1, name="conv1")(x, extents)
            y = NormedConv(width, stride=stride, name="conv2")(y, extents)
            y = last(4 * width, size=1, name="conv3")(y, after)
        else:
            y = NormedConv(width, stride=stride, name="conv1")(x, extents)
            y = last(width, name="conv2")(y, after)
        if x.shape != y.shape:
            shortcut = NormedConv(y.shape[-1], size=1, stride=stride, relu=False, name="shortcut")
            x = shortcut(x, extents)
        return nn.relu(x + y)
