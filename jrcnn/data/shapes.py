"""Generated pictures of circles, squares and triangles: a data set that needs no download."""

from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from jrcnn.data.records import Record
from jrcnn.data.splits import Part, SplitName
from jrcnn.errors import InputError

SPLITS = {"train": 4000, "val": 100, "test": 200}
KINDS = ("circle", "square", "triangle")
SIDE = 192


def read_shapes(parts: list[Part]) -> list[Record]:
    records = []
    for part in parts:
        if not isinstance(part, SplitName) or part.name not in SPLITS:
            name = part.name if isinstance(part, SplitName) else str(part)
            raise InputError(f"demo:shapes has no split {name!r}; it has {', '.join(SPLITS)}")
        records += [_record(part.name, number) for number in range(SPLITS[part.name])]
    return records


def _record(split: str, number: int) -> Record:
    rng = np.random.default_rng([list(SPLITS).index(split), number])
    placed: list[np.ndarray] = []
    for _ in range(rng.integers(2, 7)):
        side = rng.integers(32, 76)
        corner = rng.integers(0, SIDE - side + 1, 2)
        box = np.concatenate([corner, corner + side])
        if all((box[:2] >= other[2:]).any() or (box[2:] <= other[:2]).any() for other in placed):
            placed.append(box)
    boxes = np.array(placed, np.float32)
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
