"""From inspected records to padded batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageOps

from jrcnn.data.inspection import size_of, trainable
from jrcnn.data.records import Record, labeller
from jrcnn.data.resizing import Resize, rescale_boxes
from jrcnn.data.stand_ins import RecordPhotos
from jrcnn.padded import Batch, GroundTruth


class BatchLoader:
    """Loads any of a split's records as a batch."""

    def __init__(self, records: Sequence[Record], classes: Sequence[str], resize: Resize) -> None:
        self.records, self.photos = records, RecordPhotos()
        self.canvases = [resize.canvas(resize.size(size_of(record))) for record in records]
        self.max_boxes = max(len(record.boxes) for record in records)
        self._resize, self._labels = resize, labeller(classes)

    def load(
        self, indices: Sequence[int], flips: ArrayLike = False, shrinks: ArrayLike = 1.0
    ) -> Batch:
        """The photos keep their canvas, however they are shrunk."""
        examples = map(self._example, *np.broadcast_arrays(indices, flips, shrinks), strict=True)
        resized, *truth = zip(*examples, strict=True)
        height, width = np.max([self.canvases[i] for i in indices], axis=0)
        arrays: list[Any] = [*self._resize.stack(resized, (height, width)), *map(np.stack, truth)]
        return Batch(arrays[0], arrays[1], GroundTruth(*arrays[2:]))

    def _example(self, index: int, flip: bool, shrink: float) -> tuple[np.ndarray, ...]:
        record = self.records[index]
        photo, is_real = self.photos.load(record)
        image = self._resize.apply(ImageOps.mirror(photo) if flip else photo, shrink)
        height, width, _ = image.shape
        boxes = rescale_boxes(record.boxes, size_of(record), (height, width))
        if flip:
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        labels = self._labels(record.names)
        valid = trainable(record) & (labels >= 0) & is_real
        rows = (0, max(self.max_boxes, 1) - len(boxes))
        return image, np.pad(boxes, (rows, (0, 0))), np.pad(labels, rows), np.pad(valid, rows)
