"""The layers that detection adds to a backbone. Logits and deltas are float32."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer

from jrcnn.networks.convolution import Conv
from jrcnn.networks.dense import LECUN_UNIFORM, Dense

Dropout = Callable[[Array, int], Array]


class RPNHead(nn.Module):
    """Gives each cell's objectness logits `[..., A, 2]` and deltas `[..., A, 4]`."""

    anchors_per_cell: int
    depth: int

    def setup(self) -> None:
        names = ["conv", *(f"conv{i + 1}" for i in range(1, self.depth))]
        self.hidden = [Conv(kernel_init=nn.initializers.normal(0.01), name=name) for name in names]
        self.objectness = _linear(2 * self.anchors_per_cell, std=0.01)
        self.deltas = _linear(4 * self.anchors_per_cell, std=0.01)

    def __call__(self, x: Array, extents: Array) -> tuple[Array, Array]:
        for conv in self.hidden:
            x = conv(x, extents)
        return self._outputs(x)

    def at_centres(self, patches: Array, inside: Array) -> tuple[Array, Array]:
        """The same for just the middle cells of `[N, 2 * depth + 1, 2 * depth + 1, C]` patches."""
        for conv in self.hidden:
            patches = conv(jnp.where(inside[..., None], patches, 0), None)
            inside = inside[:, 1:-1, 1:-1]
        return self._outputs(patches[:, 0, 0])

    def _outputs(self, x: Array) -> tuple[Array, Array]:
        shape = *x.shape[:-1], self.anchors_per_cell, -1
        return self.objectness(x).reshape(shape), self.deltas(x).reshape(shape)


class MLPHead(nn.Module):
    """fc6 and fc7: `[R, 7, 7, C]` gives `[R, width]`."""

    width: int = 1024
    kernel_init: Initializer = LECUN_UNIFORM

    @nn.compact
    def __call__(self, pooled: Array, dropout: Dropout) -> Array:
        x = pooled.reshape(len(pooled), -1)
        for layer in (6, 7):
            x = dropout(nn.relu(Dense(self.width, self.kernel_init, name=f"fc{layer}")(x)), layer)
        return x


class ConvHead(nn.Module):
    """Four convolutions and fc6, as in torchvision's v2: `[R, 7, 7, C]` gives `[R, 1024]`."""

    @nn.compact
    def __call__(self, x: Array, dropout: Dropout) -> Array:
        for layer in range(1, 5):
            x = Conv(name=f"conv{layer}")(x, jnp.full((len(x), 2), x.shape[1]))
        return dropout(nn.relu(Dense(1024, LECUN_UNIFORM, name="fc6")(x.reshape(len(x), -1))), 6)


class BoxPredictor(nn.Module):
    """`[..., D]` gives class logits `[..., C + 1]` and deltas `[..., C + 1, 4]`."""

    num_classes: int

    def setup(self) -> None:
        self.classes = _linear(self.num_classes + 1, std=0.01)
        self.deltas = _linear(4 * (self.num_classes + 1), std=0.001)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        logits = self.classes(x)
        return logits, self.deltas(x).reshape(*logits.shape, 4)


def _linear(features: int, std: float) -> nn.Dense:
    """Also a 1x1 convolution. It is too small to gain from bfloat16, which would blur boxes."""
    return nn.Dense(features, kernel_init=nn.initializers.normal(std), dtype=jnp.float32)
