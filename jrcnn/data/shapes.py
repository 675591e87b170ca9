"""Generated pictures of circles, squares and triangles: a data set that needs no download."""

from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from jrcnn.data.dataset import Dataset
from jrcnn.data.records import Record

SPLITS = {"train": 4000, "val": 100, "test": 200}
KINDS = ("circle", "square", "triangle")
SIDE = 192


def open_shapes() -> Dataset:
    return Dataset("demo:shapes", "generated", {name: partial(_split, name) for name in SPLITS})


def _split(name: str) -> list[Record]:
    return [_record(name, number) for number in range(SPLITS[name])]


def _record(split: str, number: int) -> Record:
    rng = np.random.default_rng([list(SPLITS).index(split), number])
    placed: list[np.ndarray] = []
    for _ in range(rng.integers(2, 7)):
        side = rng.integers(32, 76)
        corner = rng.integers(0, SIDE - side + 1, 2)
        box = np.concatenate([corner, corner + side])
        if all((box[:2] >= other[2:]).any() or (box[2:] <= other[:2]).any() for other in placed):
            placed.append(box)
    boxes = np.array(placed, float)
    names = tuple(KINDS[k] for k in rng.integers(len(KINDS), size=len(boxes)))
    draw = partial(_draw, boxes, names, int(rng.integers(2**32)))
    return Record(
        f"{split}_{number:04}", draw, (SIDE, SIDE), boxes, names, np.zeros(len(boxes), bool)
    )


def _draw(boxes: np.ndarray, names: tuple[str, ...], seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    blotches = Image.fromarray(rng.integers(0, 90, (4, 4, 3), np.uint8))
    picture = blotches.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(picture)
    for (x1, y1, x2, y2), name in zip((boxes - [0, 0, 1, 1]).tolist(), names, strict=True):
        colour: Any = tuple(rng.integers(110, 256, 3))
        if name == "triangle":
            pen.polygon([(x1, y2), (x2, y2), ((x1 + x2) / 2, y1)], colour)
        else:
            (pen.ellipse if name == "circle" else pen.rectangle)((x1, y1, x2, y2), colour)
    return np.asarray(picture)
