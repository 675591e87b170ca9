"""The one preprocessing path: a photo is resized, then laid on one of a few canvases.

Each canvas is a shape that the model compiles for.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from jrcnn.config import DataConfig

Shape = tuple[int, int]  # height, width

CANVAS_RATIOS = (1, 4 / 3, 3 / 2)  # and long_side / short_side; each landscape and portrait
CANVAS_MULTIPLE = 16
FILTERS = {"bilinear_antialias": Image.Resampling.BILINEAR}


@dataclass(frozen=True)
class Resize:
    short_side: int
    long_side: int
    mode: Literal["bilinear_antialias"] = "bilinear_antialias"

    @classmethod
    def from_config(cls, config: DataConfig) -> "Resize":
        return cls(config.short_side, config.long_side or round(config.short_side * 5 / 3))

    def size(self, original: Shape) -> Shape:
        scale = min(self.short_side / min(original), self.long_side / max(original))
        height, width = (max(round(side * scale), 1) for side in original)
        return height, width

    def canvas(self, size: Shape) -> Shape:
        """The smallest canvas that holds a resized photo."""
        lengths = [round(self.short_side * ratio) for ratio in CANVAS_RATIOS] + [self.long_side]
        short = _round_up(self.short_side)
        long = min(length for length in map(_round_up, lengths) if length >= max(size))
        return (long, short) if size[0] > size[1] else (short, long)

    def apply(self, photo: Image.Image) -> np.ndarray:
        height, width = self.size((photo.height, photo.width))
        return np.asarray(photo.resize((width, height), FILTERS[self.mode]))

    def stack(self, resized: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Images `[B, H, W, 3]` on a canvas that holds them all, and their sizes `[B, 2]`."""
        sizes = [(image.shape[0], image.shape[1]) for image in resized]
        canvas = np.max([self.canvas(size) for size in sizes], axis=0)
        images = np.zeros((len(resized), *canvas, 3), np.uint8)
        for target, image in zip(images, resized, strict=True):
            target[: image.shape[0], : image.shape[1]] = image
        return images, np.array(sizes, np.int32)


def rescale_boxes(boxes: np.ndarray, old: Shape, new: Shape) -> np.ndarray:
    """Moves boxes from a photo of one size to the same photo at another, clipped to it."""
    old_limits, new_limits = (np.array([width, height] * 2) for height, width in (old, new))
    return np.clip(boxes * (new_limits / old_limits), 0, new_limits).astype(np.float32)


def _round_up(length: int) -> int:
    return math.ceil(length / CANVAS_MULTIPLE) * CANVAS_MULTIPLE
