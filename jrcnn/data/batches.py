"""From records to padded batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import ImageOps

from jrcnn.data.photos import load_record_photo, measure_photos
from jrcnn.data.records import Record, labeller
from jrcnn.data.resizing import Resize, Shape, rescale_boxes
from jrcnn.padded import Batch, GroundTruth


class BatchLoader:
    """Loads any of a split's records as a batch. Making one checks that their photos are there."""

    def __init__(self, records: Sequence[Record], classes: Sequence[str], resize: Resize) -> None:
        self.records = measure_photos(records)
        self.sizes: list[Any] = [record.size for record in self.records]
        self.canvases = [resize.canvas(resize.size(size)) for size in self.sizes]
        self.max_boxes = max(len(record.boxes) for record in self.records)
        self._resize, self._labels = resize, labeller(classes)

    def load(
        self, indices: Sequence[int], flips: Sequence[bool] | np.ndarray | None = None
    ) -> Batch:
        flips = [False] * len(indices) if flips is None else flips
        examples = [self._example(i, flip) for i, flip in zip(indices, flips, strict=True)]
        resized, *truth = zip(*examples, strict=True)
        arrays: list[Any] = [*self._resize.stack(resized), *map(np.stack, truth)]
        return Batch(arrays[0], arrays[1], GroundTruth(*arrays[2:]))

    def with_empty_boxes(self) -> list[str]:
        """The ids of the photos with a box that is too thin to train on."""
        pairs = zip(self.records, self.sizes, strict=True)
        return [record.id for record, size in pairs if not _has_area(record.boxes, size).all()]

    def _example(self, index: int, flip: bool) -> tuple[np.ndarray, ...]:
        record, size = self.records[index], self.sizes[index]
        photo = load_record_photo(record)
        image = self._resize.apply(ImageOps.mirror(photo) if flip else photo)
        height, width, _ = image.shape
        boxes = rescale_boxes(record.boxes, size, (height, width))
        if flip:
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        labels = self._labels(record.names)
        valid = ~record.difficult & (labels >= 0) & _has_area(record.boxes, size)
        rows = (0, max(self.max_boxes, 1) - len(boxes))
        return image, np.pad(boxes, (rows, (0, 0))), np.pad(labels, rows), np.pad(valid, rows)


def _has_area(boxes: np.ndarray, size: Shape) -> np.ndarray:
    # A stray click has equal corners, which in VOC's inclusive pixels is a side of 1.
    clipped = rescale_boxes(boxes, size, size)
    return (clipped[:, 2:] - clipped[:, :2] > 1).all(1)
