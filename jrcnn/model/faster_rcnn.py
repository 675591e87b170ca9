"""The detector's two networks: one scores anchors, the other scores regions."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrcnn import ops
from jrcnn.config import ModelConfig, Precision
from jrcnn.networks.backbones import BACKBONES, Backbone
from jrcnn.networks.dense import dropout
from jrcnn.networks.heads import BoxPredictor, RPNHead
from jrcnn.padded import per_image

Params = dict[str, Any]

PAPER_ANCHOR_SIZES = (128, 256, 512)
ROI_SIDE = 7
HEAD_STDS = (0.1, 0.1, 0.2, 0.2)  # the head predicts deltas divided by these


class FirstStage(NamedTuple):
    """What the backbone and the RPN make of an image. A batch adds a leading axis."""

    features: Array  # [h, w, C]
    objectness_logits: Array  # [h * w * A, 2] background, object
    deltas: Array  # [h * w * A, 4]
    size: Array  # [2] the image's height and width on its canvas


class SecondStage(NamedTuple):
    """What the head makes of an image's RoIs; class 0 is the background. A batch adds an axis."""

    class_logits: Array  # [R, C + 1]
    deltas: Array  # [R, C + 1, 4]


class FasterRCNN(nn.Module):
    config: ModelConfig
    num_classes: int
    precision: Precision = "float32"

    @property
    def backbone(self) -> Backbone:
        return BACKBONES[self.config.backbone]

    @property
    def anchor_sizes(self) -> tuple[float, ...]:
        return self.config.anchor_sizes or PAPER_ANCHOR_SIZES

    def setup(self) -> None:
        self.trunk = self.backbone.trunk()
        self.rpn = RPNHead(len(self.anchor_sizes) * len(self.config.anchor_ratios))
        self.roi_head = self.backbone.roi_head()
        self.predictor = BoxPredictor(self.num_classes)

    def __call__(self, images: Array, sizes: Array) -> None:
        """Touches every layer once, for `init`."""
        channels = self.first_stage(images, sizes).features.shape[-1]
        self.predictor(self.roi_head(jnp.zeros((1, ROI_SIDE, ROI_SIDE, channels)), lambda x, _: x))

    def first_stage(self, images: Array, sizes: Array) -> FirstStage:
        """Takes RGB `[B, H, W, 3]` from 0 to 255, and `[B, 2]`."""
        mean = jnp.array(self.backbone.pixel_mean).reshape(1, 1, 1, 3)
        std = jnp.array(self.backbone.pixel_std).reshape(1, 1, 1, 3)
        pixels = (images.astype(jnp.float32) - mean) / std
        features = self.trunk(pixels.astype(self.precision), sizes)
        objectness_logits, deltas = self.rpn(features, sizes // self.backbone.stride)
        return FirstStage(features, objectness_logits, deltas, sizes)

    def second_stage(
        self, first: FirstStage, rois: Array, dropout_rate: float = 0.0, keys: Array | None = None
    ) -> SecondStage:
        """Takes `[B, R, 4]` RoIs and, for dropout, a key for each image."""
        stride = self.backbone.stride
        operator = ops.roi_pool if self.config.roi_operator == "pool" else ops.roi_align

        def pool(features: Array, boxes: Array, size: Array) -> Array:
            return operator(features, boxes, ROI_SIDE, 1 / stride, extent=size // stride)

        pooled = per_image(pool)(first.features, rois, first.size)
        # All images' RoIs meet the head at once, so that its weights are read once.
        drop = partial(dropout, rate=dropout_rate, keys=keys)
        hidden = self.roi_head(pooled.reshape(-1, *pooled.shape[2:]), drop)
        return SecondStage(*self.predictor(hidden.reshape(*rois.shape[:2], -1)))


def run_first_stage(model: FasterRCNN, params: Params, images: Array, sizes: Array) -> FirstStage:
    first: Any = model.apply({"params": params}, images, sizes, method="first_stage")
    return first


def run_second_stage(
    model: FasterRCNN,
    params: Params,
    first: FirstStage,
    rois: Array,
    dropout_rate: float = 0.0,
    keys: Array | None = None,
) -> SecondStage:
    inputs = first, rois, dropout_rate, keys
    second: Any = model.apply({"params": params}, *inputs, method="second_stage")
    return second
