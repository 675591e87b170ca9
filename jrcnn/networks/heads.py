"""The layers that detection adds to a backbone. Their outputs are float32."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrcnn.networks.convolution import ConvReLU


class RPNHead(nn.Module):
    """`[B, H, W, C]` gives objectness logits `[B, H * W * A, 2]` and deltas `[..., 4]`."""

    anchors_per_cell: int

    @nn.compact
    def __call__(self, features: Array, extents: Array) -> tuple[Array, Array]:
        conv = ConvReLU(features.shape[-1], nn.initializers.normal(0.01), name="conv")
        x = conv(features, extents)
        logits = _linear(x, 2 * self.anchors_per_cell, std=0.01, name="objectness")
        deltas = _linear(x, 4 * self.anchors_per_cell, std=0.01, name="deltas")
        return logits.reshape(len(x), -1, 2), deltas.reshape(len(x), -1, 4)


class BoxPredictor(nn.Module):
    """`[..., D]` gives class logits `[..., C + 1]` and deltas `[..., C + 1, 4]`."""

    num_classes: int

    @nn.compact
    def __call__(self, x: Array) -> tuple[Array, Array]:
        logits = _linear(x, self.num_classes + 1, std=0.01, name="classes")
        deltas = _linear(x, 4 * (self.num_classes + 1), std=0.001, name="deltas")
        return logits, deltas.reshape(*logits.shape, 4)


def _linear(x: Array, features: int, std: float, name: str) -> Array:
    """Also a 1x1 convolution. It is too small to gain from bfloat16, which would blur boxes."""
    init = nn.initializers.normal(std)
    return nn.Dense(features, kernel_init=init, dtype=jnp.float32, name=name)(x)
