"""A trained model, ready for photos."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from os import PathLike
from typing import TypeVar, get_args

import jax
import numpy as np
from PIL import Image

from jrcnn.backbone import Backbone
from jrcnn.cache import cache_compilations
from jrcnn.config import InferencePrecision
from jrcnn.data.photos import PhotoLike, load_photo
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import Prediction
from jrcnn.data.resizing import Shape, rescale_boxes
from jrcnn.errors import InputError
from jrcnn.inference.model_file import TrainedModel, read_model
from jrcnn.inference.precision import activation_precision, derive_params
from jrcnn.inference.published import locate
from jrcnn.model.detections import detect
from jrcnn.model.faster_rcnn import FasterRCNN
from jrcnn.padded import Detections

Photos = TypeVar("Photos", bound=Iterable[PhotoLike])


class Detector:
    """Finds objects in photos. Get one from `jrcnn.load` or `jrcnn.train`.

    Attributes:
        classes: the name of each label.
        params: the weights on the default device, with the forms that `precision` derives.
        infer: the pure, jitted `infer(params, images, sizes)`. It takes what `preprocess` gives and
            returns padded `Detections` in resized pixels.
    """

    def __init__(self, trained: TrainedModel, precision: InferencePrecision = "float32") -> None:
        if precision not in (choices := get_args(InferencePrecision)):
            raise InputError(f"precision must be one of {', '.join(choices)}, not {precision!r}")
        self.classes, self.resize = trained.classes, trained.resize
        self.model = FasterRCNN(trained.config, len(self.classes), activation_precision(precision))
        self.params = derive_params(self.model, trained.params, precision)
        self.infer = jax.jit(partial(detect, self.model))

    def preprocess(self, photos: Sequence[PhotoLike]) -> tuple[np.ndarray, np.ndarray]:
        """uint8 `[B, H, W, 3]` on one canvas, and each photo's resized `(height, width)`."""
        if not len(_many(photos)):
            raise InputError("there are no photos to preprocess")
        return self.resize.stack([self.resize.apply(load_photo(photo)) for photo in photos])

    def predict(self, photos: Iterable[PhotoLike]) -> list[Prediction]:
        """One prediction for each path, PIL image or uint8 RGB array, in its own pixels."""
        return list(self.stream(photos))

    def stream(self, photos: Iterable[PhotoLike]) -> Iterator[Prediction]:
        """Like `predict`, but yields as it goes, in constant memory."""
        for original, (images, sizes) in prefetch(self._prepare, _many(photos)):
            detections = jax.device_get(self.infer(self.params, images, sizes))
            yield to_prediction(detections, 0, sizes[0], original, self.classes)

    def _prepare(self, source: PhotoLike) -> tuple[Shape, tuple[np.ndarray, np.ndarray]]:
        photo = load_photo(source)
        return (photo.height, photo.width), self.resize.stack([self.resize.apply(photo)])


def load(
    model: str | PathLike,
    precision: InferencePrecision = "float32",
    *,
    backbone: Backbone | None = None,
) -> Detector:
    """Opens a work directory, a model file, or `torchvision/fasterrcnn_resnet50_fpn` or `_v2`.

    A model file holds no code, so one with a `backbone` of your own needs it again.
    """
    cache_compilations()
    return Detector(read_model(locate(model), backbone), precision)


def to_prediction(
    batch: Detections, index: int, resized: Shape, original: Shape, classes: Sequence[str]
) -> Prediction:
    """One photo's share of a batch of detections, without padding and in its own pixels."""
    boxes, scores, labels, valid = (np.asarray(x)[index] for x in batch)
    names = tuple(classes[label] for label in labels[valid])
    return Prediction(
        rescale_boxes(boxes[valid], resized, original), scores[valid], labels[valid], names
    )


def _many(photos: Photos) -> Photos:
    # Iterating over one photo would take its letters or its rows for photos.
    is_one_array = getattr(photos, "ndim", 4) < 4
    if is_one_array or isinstance(photos, str | PathLike | Image.Image):
        raise InputError("give a list of photos, as in detector.predict([photo])")
    return photos
