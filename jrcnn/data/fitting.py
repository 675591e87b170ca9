"""Settings that follow from a data set's boxes."""

import math
from collections.abc import Sequence

import numpy as np

from jrcnn.data.inspection import size_of, trainable
from jrcnn.data.records import Record
from jrcnn.data.resizing import Resize, rescale_boxes
from jrcnn.ops.anchors import anchor_shapes

ANCHOR_STEP = 2  # at most, from one size to the next: any box is then within √2 of one
MAX_ANCHOR_SIZES = 6
FINEST_ANCHOR_CELLS = (2, 8)  # the least and the most, on a pyramid's finest level
PAPER_MIN_PROPOSAL_SIZE = 16
MIN_IMAGES, MAX_EPOCHS = 800, 50


def resized_boxes(records: Sequence[Record], resize: Resize) -> np.ndarray:
    """Every box that is trained on, as the network sees it."""
    boxes = [
        rescale_boxes(r.boxes[trainable(r)], size_of(r), resize.size(size_of(r))) for r in records
    ]
    return np.concatenate([np.zeros((0, 4)), *boxes])


def fit_anchor_sizes(boxes: np.ndarray, strides: Sequence[int]) -> tuple[float, ...]:
    """In equal ratios: as many for each level of a pyramid, or else at least three."""
    sizes, stride = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)), strides[0]
    # Anchors smaller than a cell would leave gaps.
    low, high = np.maximum(np.percentile(sizes, [3, 97]), stride)
    if len(strides) > 1:
        low = stride * np.clip(low / stride, *FINEST_ANCHOR_CELLS)
        high = max(high, low * strides[-1] / stride)
        each = math.ceil((math.log(high / low, ANCHOR_STEP) + 0.75) / len(strides))
        return tuple(map(round, np.geomspace(low, high, each * len(strides))))
    if high < ANCHOR_STEP * low:
        low = max(math.sqrt(low * high / ANCHOR_STEP), stride)
        high = ANCHOR_STEP * low
    count = math.ceil(math.log(high / low, ANCHOR_STEP)) + 1
    return tuple(map(round, np.geomspace(low, high, np.clip(count, 3, MAX_ANCHOR_SIZES))))


def fit_min_proposal_size(boxes: np.ndarray) -> float:
    """Half the thinnest boxes' side, since a proposal that thin can still match them."""
    thin = np.percentile((boxes[:, 2:] - boxes[:, :2]).min(1), 0.5)
    return min(math.floor(thin / 2), PAPER_MIN_PROPOSAL_SIZE)


def fit_schedule(num_photos: int, num_classes: int) -> int:
    """The photos to train on. More classes need more epochs, up to the usual 12."""
    epochs = min(3 + num_classes / 3, 12)
    return round(min(max(epochs * num_photos, MIN_IMAGES), MAX_EPOCHS * num_photos))


def best_anchor_iou(
    boxes: np.ndarray, sizes: Sequence[float], ratios: Sequence[float], strides: Sequence[int]
) -> np.ndarray:
    """For each box. Of equal anchors, the one on the nearest cell overlaps it most."""
    sides, best = boxes[:, 2:] - boxes[:, :2], np.zeros(len(boxes))
    for stride, own in zip(strides, np.reshape(sizes, (len(strides), -1)), strict=True):
        offsets = abs((boxes[:, :2] + sides / 2) % stride - stride / 2)
        for shape in anchor_shapes(own.tolist(), ratios):
            overlap = np.clip((sides + shape) / 2 - offsets, 0, np.minimum(sides, shape)).prod(1)
            best = np.maximum(best, overlap / (sides.prod(1) + shape.prod() - overlap))
    return best
