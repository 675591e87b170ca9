"""Where one image's anchors are. The RPN's order is level, row, column, ratio, size."""

import jax.numpy as jnp
from jax import Array

from jrcnn import ops
from jrcnn.backbone import Backbone
from jrcnn.config import ModelConfig
from jrcnn.errors import InputError
from jrcnn.networks.backbones import backbone_of
from jrcnn.ops.gather import cell_bounds, level_table, take_rows
from jrcnn.padded import Boxes, FirstStage

PAPER_ANCHOR_SIZES = (128, 256, 512)
PYRAMID_ANCHOR_CELLS = 8


def level_sizes(config: ModelConfig) -> list[tuple[float, ...]]:
    """The anchor sizes of each of the backbone's maps."""
    backbone = backbone_of(config.backbone)
    usual = tuple(PYRAMID_ANCHOR_CELLS * stride for stride in backbone.strides)
    sizes = config.anchor_sizes or (usual if len(usual) > 1 else PAPER_ANCHOR_SIZES)
    each, rest = divmod(len(sizes), len(usual))
    if rest:
        raise InputError(
            f"model.anchor_sizes has {len(sizes)} sizes, and {backbone.name} has {len(usual)} "
            f"levels; give each as many, as in {usual}, or None to fit them"
        )
    return [sizes[start : start + each] for start in range(0, len(sizes), each)]


def all_sizes(config: ModelConfig) -> tuple[float, ...]:
    return sum(level_sizes(config), ())


def image_anchors(config: ModelConfig, first: FirstStage) -> Boxes:
    """The canvas's anchors. Those on the image's own cells are valid."""
    backbone, boxes, valid = backbone_of(config.backbone), [], []
    for x, stride, sizes in zip(first.features, backbone.strides, level_sizes(config), strict=True):
        cells, rounded = backbone.cells(first.size, stride), config.geometry == "torchvision"
        grid = ops.anchor_grid(
            (x.shape[0], x.shape[1]),
            stride=backbone.extent(first.size) // jnp.maximum(cells, 1) if rounded else stride,
            sizes=sizes,
            ratios=config.anchor_ratios,
            offset=0 if rounded else 0.5,
            rounded=rounded,
        )
        row, column, _ = jnp.indices(grid.shape[:3])
        boxes.append(grid.reshape(-1, 4))
        valid.append(((row < cells[0]) & (column < cells[1])).ravel())
    return Boxes(jnp.concatenate(boxes), jnp.concatenate(valid))


def anchor_patches(backbone: Backbone, first: FirstStage, cell: Array) -> tuple[Array, Array]:
    """The `[S, n, n, C]` features that the RPN reads for `[S]` cells, and which are the image's."""
    cell = cell[:, None, None]
    starts = cell_bounds(first.features)[1:-1]
    level = sum((cell >= start for start in starts), jnp.zeros_like(cell))
    table, start, width = level_table(first.features, level)
    limits = jnp.stack([backbone.cells(first.size, stride) for stride in backbone.strides])[level]
    steps = jnp.indices((1, *[2 * backbone.rpn_depth + 1] * 2))[1:] - backbone.rpn_depth
    row, column = jnp.stack(divmod(cell - start, width)) + steps
    inside = (row >= 0) & (row < limits[..., 0]) & (column >= 0) & (column < limits[..., 1])
    patches = take_rows(table, jnp.where(inside, start + row * width + column, 0))
    return patches.astype(first.features[0].dtype), inside
