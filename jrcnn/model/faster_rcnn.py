"""The detector's two networks: one scores anchors, the other scores regions."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from jrcnn import ops
from jrcnn.backbone import Backbone
from jrcnn.config import ModelConfig, Precision
from jrcnn.errors import InputError
from jrcnn.model.anchors import all_sizes, anchor_patches, level_sizes
from jrcnn.networks.backbones import backbone_of
from jrcnn.networks.dense import dropout
from jrcnn.networks.heads import BoxPredictor, MLPHead, RPNHead
from jrcnn.networks.plain_convolution import zero_outside
from jrcnn.padded import FirstStage, SecondStage, per_image

Params = dict[str, Any]

ROI_SIDE = 7
HEAD_STDS = (0.1, 0.1, 0.2, 0.2)  # the head predicts deltas divided by these


class FasterRCNN(nn.Module):
    config: ModelConfig
    num_classes: int
    precision: Precision = "float32"

    @property
    def backbone(self) -> Backbone:
        return backbone_of(self.config.backbone)

    @property
    def anchor_sizes(self) -> tuple[float, ...]:
        return all_sizes(self.config)

    def setup(self) -> None:
        anchors_per_cell = len(level_sizes(self.config)[0]) * len(self.config.anchor_ratios)
        self.trunk = self.backbone.trunk()
        self.rpn = RPNHead(anchors_per_cell, self.backbone.rpn_depth)
        self.roi_head = (self.backbone.roi_head or MLPHead)()
        self.predictor = BoxPredictor(self.num_classes)

    def __call__(self, images: Array, sizes: Array) -> None:
        """Touches every layer once, for `init`."""
        channels = self.first_stage(images, sizes).features[0].shape[-1]
        self.predictor(self.roi_head(jnp.zeros((1, ROI_SIDE, ROI_SIDE, channels)), lambda x, _: x))

    def first_stage(self, images: Array, sizes: Array) -> FirstStage:
        """Takes RGB `[B, H, W, 3]` from 0 to 255, and `[B, 2]`."""
        backbone = self.backbone
        maps = self.trunk(self._pixels(images, sizes), backbone.extent(sizes))
        _check_maps(backbone, maps, images.shape[1])
        cells = [backbone.cells(sizes, stride) for stride in backbone.strides]
        if isinstance(self.config.backbone, Backbone):  # a user's trunk need not mask
            maps = list(map(zero_outside, maps, cells, strict=True))
        objectness_logits, deltas = (
            jnp.concatenate([lax.collapse(x, 1, 4) for x in levels], axis=1)
            for levels in zip(*map(self.rpn, maps, cells, strict=True), strict=True)
        )
        return FirstStage(tuple(maps), objectness_logits, deltas, sizes)

    def score_anchors(self, first: FirstStage, indices: Array) -> tuple[Array, Array]:
        """`first`'s logits and deltas for `[B, S]` anchors, worked out again from their patches.

        The loss reads a few hundred anchors, so its gradient need not pass through the whole map.
        """
        cell, slot = divmod(indices, self.rpn.anchors_per_cell)
        patches = per_image(partial(anchor_patches, self.backbone))(first, cell)
        logits, deltas = (
            x[jnp.arange(len(x)), slot.ravel()].reshape(*indices.shape, -1)
            for x in self.rpn.at_centres(*(lax.collapse(x, 0, 2) for x in patches))
        )
        return logits, deltas

    def second_stage(
        self, first: FirstStage, rois: Array, dropout_rate: float = 0.0, keys: Array | None = None
    ) -> SecondStage:
        """Takes `[B, R, 4]` RoIs and, for dropout, a key for each image."""
        pooled = per_image(partial(pool_rois, self.config))(first, rois)
        # All images' RoIs meet the head at once, so that its weights are read once.
        drop = partial(dropout, rate=dropout_rate, keys=keys)
        hidden = self.roi_head(lax.collapse(pooled, 0, 2), drop).reshape(*rois.shape[:2], -1)
        return SecondStage(*self.predictor(hidden), hidden)

    def _pixels(self, images: Array, sizes: Array) -> Array:
        """Normalized, zero outside each image, and padded to the backbone's divisor."""
        mean = jnp.array(self.backbone.pixel_mean).reshape(1, 1, 1, 3)
        std = jnp.array(self.backbone.pixel_std).reshape(1, 1, 1, 3)
        pixels = zero_outside((images.astype(jnp.float32) - mean) / std, sizes)
        margins = [(0, self.backbone.extent(side) - side) for side in images.shape[1:3]]
        return jnp.pad(pixels.astype(self.precision), [(0, 0), *margins, (0, 0)])


def pool_rois(config: ModelConfig, first: FirstStage, rois: Array) -> Array:
    """One image's `[R, 4]` RoIs give `[R, 7, 7, C]`."""
    backbone, aligned = backbone_of(config.backbone), config.geometry != "torchvision"
    maps, strides = first.features[: backbone.roi_levels], backbone.strides[: backbone.roi_levels]
    extents = jnp.stack([backbone.cells(first.size, stride) for stride in strides])
    if config.roi_operator == "pool" and len(backbone.strides) == 1:
        return ops.roi_pool(maps[0], rois, ROI_SIDE, 1 / strides[0], extent=extents[0])
    return ops.pyramid_roi_align(maps, rois, ROI_SIDE, strides, aligned=aligned, extents=extents)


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


def _check_maps(backbone: Backbone, maps: Any, height: int) -> None:
    found = [x.shape[1:] for x in maps] if isinstance(maps, list | tuple) else []
    rows = [backbone.extent(height) / stride for stride in backbone.strides]
    if len(found) != len(rows) or any(
        len(shape) != 3 or abs(shape[0] - expected) >= 1 or shape[2] != found[0][2]
        for shape, expected in zip(found, rows, strict=True)
    ):
        raise InputError(
            f"backbone {backbone.name}: its trunk must give a list with a map for each of the "
            f"strides {backbone.strides}, all of one depth; {height} rows gave {found or 'no list'}"
        )
