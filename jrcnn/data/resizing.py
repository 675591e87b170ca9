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
Mode = Literal["bilinear_antialias", "torchvision"]


@dataclass(frozen=True)
class Resize:
    short_side: int
    long_side: int
    mode: Mode = "bilinear_antialias"
    canvas_multiple: int = CANVAS_MULTIPLE

    @classmethod
    def from_config(cls, config: DataConfig, size_divisor: int = 1) -> Resize:
        long_side = config.long_side or round(config.short_side * 5 / 3)
        multiple = math.lcm(CANVAS_MULTIPLE, size_divisor)
        return cls(config.short_side, long_side, canvas_multiple=multiple)

    def size(self, original: Shape, shrink: float = 1) -> Shape:
        scale = shrink * min(self.short_side / min(original), self.long_side / max(original))
        whole = math.floor if self.mode == "torchvision" else round
        height, width = (max(whole(side * scale), 1) for side in original)
        return height, width

    def canvas(self, size: Shape) -> Shape:
        """The smallest canvas that holds a resized photo."""
        lengths = [round(self.short_side * ratio) for ratio in CANVAS_RATIOS] + [self.long_side]
        short = self._round_up(self.short_side)
        long = min(length for length in map(self._round_up, lengths) if length >= max(size))
        return (long, short) if size[0] > size[1] else (short, long)

    def apply(self, photo: Image.Image, shrink: float = 1) -> np.ndarray:
        """uint8, or in torchvision's mode float32, since it does not round its pixels."""
        height, width = self.size((photo.height, photo.width), shrink)
        if self.mode == "torchvision":
            return _interpolate(_interpolate(np.asarray(photo), width, 1), height, 0)
        return np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR))

    def stack(
        self, resized: Sequence[np.ndarray], canvas: Shape | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Images `[B, H, W, 3]` on a canvas that holds them all, and their sizes `[B, 2]`."""
        sizes = [(image.shape[0], image.shape[1]) for image in resized]
        height, width = canvas or np.max([self.canvas(size) for size in sizes], axis=0)
        images = np.zeros((len(resized), height, width, 3), resized[0].dtype)
        for target, image in zip(images, resized, strict=True):
            target[: image.shape[0], : image.shape[1]] = image
        return images, np.array(sizes, np.int32)

    def _round_up(self, length: int) -> int:
        return math.ceil(length / self.canvas_multiple) * self.canvas_multiple


def rescale_boxes(boxes: np.ndarray, old: Shape, new: Shape) -> np.ndarray:
    """Moves boxes from a photo of one size to the same photo at another, clipped to it."""
    old_limits, new_limits = (np.array([width, height] * 2) for height, width in (old, new))
    return np.clip(boxes * (new_limits / old_limits), 0, new_limits).astype(np.float32)


def _interpolate(pixels: np.ndarray, length: int, axis: int) -> np.ndarray:
    """Linear, between the two nearest pixels alone. Pillow would average over more to shrink."""
    step = np.float32(pixels.shape[axis] / length)
    position = np.maximum(step * (np.arange(length, dtype=np.float32) + 0.5) - 0.5, 0)
    fraction, cell = np.modf(position)
    low, high = (
        pixels.take(cell.astype(int) + i, axis, mode="clip").astype(np.float32, copy=False)
        for i in (0, 1)
    )
    high -= low
    high *= fraction.reshape(-1, *[1] * (2 - axis))
    return np.add(low, high, out=low)
