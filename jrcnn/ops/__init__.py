"""Detection operators on fixed-size arrays. They need JAX and nothing else.

Boxes are float32 continuous `x1, y1, x2, y2`, so a width is `x2 - x1`. Each operator is written
for one image: batch it with `jax.vmap`. All of them work under `jit`, `grad` and `disable_jit`.
"""

from jrcnn.ops.anchors import anchor_grid
from jrcnn.ops.boxes import (
    box_area,
    box_iou,
    boxes_inside,
    clip_boxes,
    decode_boxes,
    encode_boxes,
)
from jrcnn.ops.matching import Matches, match
from jrcnn.ops.max_pooling import roi_pool
from jrcnn.ops.resampling import pyramid_roi_align, roi_align
from jrcnn.ops.sampling import Sample, sample
from jrcnn.ops.suppression import Kept, nms

__all__ = [
    "Kept",
    "Matches",
    "Sample",
    "anchor_grid",
    "box_area",
    "box_iou",
    "boxes_inside",
    "clip_boxes",
    "decode_boxes",
    "encode_boxes",
    "match",
    "nms",
    "pyramid_roi_align",
    "roi_align",
    "roi_pool",
    "sample",
]
