"""Looking at a large photo in overlapping tiles, and as a whole for what no tile holds."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from jrcnn import ops
from jrcnn.data.photos import PhotoLike, detached, load_photo
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import DetailedPrediction
from jrcnn.data.resizing import Resize
from jrcnn.errors import InputError
from jrcnn.evaluation.overlap import areas, intersections
from jrcnn.inference.batching import View

MIN_TILE, MAX_OVERLAP = 32, 0.75
EDGE = 0.015  # of a tile's side: a box this near an inner edge may have been cut by it
PIECES_AT_ONCE = 256


@dataclass(frozen=True)
class Tiling:
    side: int | None
    overlap: float

    def __post_init__(self) -> None:
        if not (self.side is None or (isinstance(self.side, int) and self.side >= MIN_TILE)):
            raise InputError(f"a tile is a whole number of pixels from {MIN_TILE}, not {self.side}")
        if not 0 <= self.overlap <= MAX_OVERLAP:
            raise InputError(
                f"tiles overlap by a share from 0 to {MAX_OVERLAP}, not {self.overlap}"
            )

    def views(self, photos: Iterable[PhotoLike], resize: Resize) -> Iterator[View]:
        """Each photo's tiles, if it is larger than one, and then its whole."""

        def view(photo: Image.Image, window: tuple[int, int, int, int] | None = None) -> View:
            whole = (0, 0, *photo.size)
            if window is None or window == whole:
                return View(resize.apply(photo), whole, is_whole=True)
            return View(resize.apply(photo.crop(window)), window, is_whole=False)

        photos = map(detached, photos)
        if self.side is None:
            return prefetch(lambda source: view(load_photo(source)), photos)
        jobs = ((p, w) for p in prefetch(load_photo, photos) for w in self.windows(*p.size))
        return prefetch(lambda job: view(*job), jobs)

    def windows(self, width: int, height: int) -> list[tuple[int, int, int, int]]:
        corners = product(self._spans(height), self._spans(width))
        tiles = [(x1, y1, x2, y2) for (y1, y2), (x1, x2) in corners]
        return tiles if len(tiles) == 1 else [*tiles, (0, 0, width, height)]

    def _spans(self, length: int) -> list[tuple[int, int]]:
        side = min(self.side or length, length)
        count = math.ceil((length - side) / (side * (1 - self.overlap))) + 1
        return [(round(x), round(x) + side) for x in np.linspace(0, length - side, count)]


def merged(
    found: Iterable[tuple[View, DetailedPrediction]], nms_iou: float, class_agnostic: bool
) -> Iterator[DetailedPrediction]:
    """One prediction for each photo's views."""
    parts, windows = [], []
    for view, prediction in found:
        parts.append(prediction)
        windows.append(view.window)
        if view.is_whole:
            yield _merge(parts, windows, nms_iou, class_agnostic) if windows[1:] else prediction
            parts, windows = [], []


def _merge(
    parts: list[DetailedPrediction], windows: list[tuple], nms_iou: float, class_agnostic: bool
) -> DetailedPrediction:
    """NMS over all the views, after dropping the pieces of objects that another view holds."""
    frames = np.array(windows, np.float32)
    own = frames.repeat([len(part.scores) for part in parts], 0)
    columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    boxes, scores, labels, names, probabilities, features, proposals = columns
    boxes += own[:, [0, 1, 0, 1]]
    proposals += frames[:, [0, 1, 0, 1]].repeat([len(part.proposals) for part in parts], 0)
    margin = EDGE * (own[:, 2:] - own[:, :2]).max(1, keepdims=True)
    is_cut = ((abs(boxes - own) <= margin) & (own != frames[-1])).any(1)
    rivals = labels * (not class_agnostic)
    usable = ~_pieces(boxes, scores, rivals, is_cut)

    count = 1 << max(len(scores) - 1, 255).bit_length()  # few lengths, so few compilations
    padded = [np.resize(x, (count, *x.shape[1:])) for x in (boxes, scores, rivals)]
    usable = np.pad(usable, (0, count - len(usable)))
    indices, valid = ops.nms(padded[0], padded[1], nms_iou, count, usable, labels=padded[2])
    i = np.asarray(indices)[np.asarray(valid)]
    kept = boxes[i], scores[i], labels[i], tuple(names[i].tolist())
    return DetailedPrediction(*kept, probabilities[i], features[i], proposals)


def _pieces(
    boxes: np.ndarray, scores: np.ndarray, rivals: np.ndarray, is_cut: np.ndarray
) -> np.ndarray:
    """The cut boxes that lie mostly in a larger one, which scores at least half as much."""
    result, cut, area = np.zeros_like(is_cut), np.flatnonzero(is_cut), areas(boxes)
    for start in range(0, len(cut), PIECES_AT_ONCE):
        some = cut[start : start + PIECES_AT_ONCE, None]
        inside = intersections(boxes[some[:, 0]], boxes) > 0.7 * area[some]
        better = (area > area[some]) & (2 * scores > scores[some]) & (rivals == rivals[some])
        result[some[:, 0]] = (inside & better).any(1)
    return result
