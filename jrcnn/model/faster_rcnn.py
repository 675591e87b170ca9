"""The detector's two networks: one scores anchors, the other scores regions."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrcnn import ops
from jrcnn.config import ModelConfig, Precision
from jrcnn.networks.backbones import BACKBONES, Backbone
from jrcnn.networks.heads import BoxPredictor, RPNHead

Params = dict[str, Any]

HEAD_STDS = (0.1, 0.1, 0.2, 0.2)  # the head predicts deltas divided by these


class FirstStage(NamedTuple):
    """What the backbone and the RPN make of an image. A batch adds a leading axis."""

    features: Array  # [h, w, C]
    objectness_logits: Array  # [h * w * A, 2] background, object
    deltas: Array  # [h * w * A, 4]
    size: Array  # [2] the image's height and width on its canvas


class SecondStage(NamedTuple):
    """What the head makes of an image's RoIs. Class 0 is the background."""

    class_logits: Array  # [R, C + 1]
    deltas: Array  # [R, C + 1, 4]


class FasterRCNN(nn.Module):
    config: ModelConfig
    num_classes: int
    precision: Precision = "float32"

    @property
    def backbone(self) -> Backbone:
        return BACKBONES[self.config.backbone]

    def setup(self) -> None:
        self.trunk = self.backbone.trunk()
        self.rpn = RPNHead(len(self.config.anchor_sizes) * len(self.config.anchor_ratios))
        self.roi_head = self.backbone.roi_head()
        self.predictor = BoxPredictor(self.num_classes)

    def __call__(self, images: Array, sizes: Array) -> SecondStage:
        """Touches every layer once, for `init`."""
        first = self.first_stage(images, sizes)
        return self.second_stage(first.features[0], sizes[0], jnp.zeros((1, 4)))

    def first_stage(self, images: Array, sizes: Array) -> FirstStage:
        """For a batch: RGB `[B, H, W, 3]` from 0 to 255, and `[B, 2]`."""
        mean = jnp.array(self.backbone.pixel_mean).reshape(1, 1, 1, 3)
        std = jnp.array(self.backbone.pixel_std).reshape(1, 1, 1, 3)
        pixels = (images.astype(jnp.float32) - mean) / std
        features = self.trunk(pixels.astype(self.precision), sizes)
        objectness_logits, deltas = self.rpn(features)
        return FirstStage(features, objectness_logits, deltas, sizes)

    def second_stage(
        self, features: Array, size: Array, rois: Array, dropout: float = 0.0
    ) -> SecondStage:
        """For one image: `[h, w, C]`, `[2]` and `[R, 4]`."""
        stride = self.backbone.stride
        operator = ops.roi_pool if self.config.roi_operator == "pool" else ops.roi_align
        pooled = operator(features, rois, spatial_scale=1 / stride, extent=size // stride)
        return SecondStage(*self.predictor(self.roi_head(pooled, dropout)))


def run_first_stage(model: FasterRCNN, params: Params, images: Array, sizes: Array) -> FirstStage:
    first: Any = model.apply({"params": params}, images, sizes, method="first_stage")
    return first


def run_second_stage(
    model: FasterRCNN,
    params: Params,
    first: FirstStage,
    rois: Array,
    dropout: float = 0.0,
    key: Array | None = None,
) -> SecondStage:
    inputs = first.features, first.size, rois, dropout
    rngs = None if key is None else {"dropout": key}
    second: Any = model.apply({"params": params}, *inputs, method="second_stage", rngs=rngs)
    return second
