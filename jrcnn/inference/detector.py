"""A trained model, ready for photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import cache, partial
from os import PathLike
from typing import Any, get_args

import jax
import numpy as np
from jax import Array
from PIL import Image

from jrcnn.backbone import Backbone
from jrcnn.cache import cache_compilations
from jrcnn.config import TILE_OVERLAP, InferencePrecision
from jrcnn.data.photos import PhotoLike, detached, load_photo
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import labeller
from jrcnn.errors import InputError, some_of
from jrcnn.inference.batching import in_batches
from jrcnn.inference.model_file import TrainedModel
from jrcnn.inference.opening import open_model
from jrcnn.inference.precision import activation_precision, derive_params
from jrcnn.inference.tiles import Tiling, merged
from jrcnn.inference.trace_cache import cached_jit
from jrcnn.model.detections import Details, Selection, details_of, detect, find
from jrcnn.model.faster_rcnn import FasterRCNN, Params, run_first_stage
from jrcnn.padded import Detections, Proposals
from jrcnn.parallel import DataParallel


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
        self._on_devices = cache(partial(_on_devices, self.model, self.params))

    def preprocess(self, photos: Sequence[PhotoLike]) -> tuple[np.ndarray, np.ndarray]:
        """`[B, H, W, 3]` on one canvas, and each photo's resized `(height, width)`.

        The pixels are uint8. For a model from torchvision, which does not round them, float32.
        """
        if not len(_many(photos)):
            raise InputError("there are no photos to preprocess")
        resized = prefetch(lambda x: self.resize.apply(load_photo(x)), map(detached, photos))
        return self.resize.stack(list(resized))

    def predict(self, photos: Iterable[PhotoLike], **options: Any) -> list[Any]:
        """A `Prediction` for each path, PIL image or uint8 RGB array. See `stream` for options."""
        return list(self.stream(photos, **options))

    def stream(
        self,
        photos: Iterable[PhotoLike],
        *,
        score_threshold: float | None = None,
        classes: Sequence[str] | None = None,
        class_agnostic: bool = False,
        tile: int | None = None,
        tile_overlap: float = TILE_OVERLAP,
        details: bool = False,
        batch_size: int = 1,
    ) -> Iterator[Any]:
        """Yields each photo's `Prediction` in order, in its own pixels and in constant memory.

        Args:
            score_threshold: detections score above this. None is the model's own.
            classes: the names of the only classes to find.
            class_agnostic: boxes of different classes suppress each other too.
            tile: also looks at squares of this many of a photo's pixels, each as if it were one.
            tile_overlap: the least share of a tile's side that lies in the next one too.
            details: yields a `DetailedPrediction`, with class probabilities and features.
            batch_size: photos on each of this host's devices at a time.
        """
        if not (isinstance(batch_size, int) and batch_size >= 1):
            raise InputError(f"batch_size must be a whole number of at least 1, not {batch_size!r}")
        selection = self._selection(score_threshold, classes, class_agnostic)
        views = Tiling(tile, tile_overlap).views(_many(photos), self.resize)
        is_single = isinstance(photos, Sized) and len(photos) == 1 and not tile
        devices, batch_size = (1, 1) if is_single else (jax.local_device_count(), batch_size)
        run = partial(self._on_devices(devices), selection)
        each_view = in_batches(run, views, self.resize, self.classes, devices * batch_size)
        found = merged(each_view, self.model.config.nms_iou, class_agnostic)
        return (each if details else each.plain for each in found)

    def _selection(
        self, threshold: float | None, classes: Sequence[str] | None, agnostic: bool
    ) -> Selection:
        threshold = self.model.config.score_threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise InputError(f"the score threshold must be from 0 to 1, not {threshold}")
        names = self.classes if classes is None else classes
        names = [names] if isinstance(names, str) else names
        labels = labeller(self.classes)(names)
        if unknown := [repr(name) for name, label in zip(names, labels, strict=True) if label < 0]:
            known = some_of(self.classes, 100)
            raise InputError(f"the model has no class {some_of(unknown)}; it has {known}")
        wanted = np.isin(np.arange(len(self.classes)), labels)
        return Selection(np.float32(threshold), wanted, np.bool(agnostic))


def load(
    model: str | PathLike,
    precision: InferencePrecision = "float32",
    *,
    backbone: Backbone | None = None,
    **scoring: Any,
) -> Detector:
    """Opens a work directory, a model file, or `torchvision/fasterrcnn_resnet50_fpn` or `_v2`.

    A model file holds no code, so one with a `backbone` of your own needs it again.
    `scoring` replaces the model's `score_with_objectness`, `nms_iou` or `vote_iou`.
    """
    cache_compilations()
    return Detector(open_model(model, backbone, **scoring), precision)


def _on_devices(model: FasterRCNN, params: Params, count: int) -> Callable[..., Details]:
    """Gives `run(selection, (images, sizes))`, with the weights copied to `count` devices."""

    def look(state: tuple[Params, Selection], share: tuple) -> list[Array]:
        params, selection = state
        first = run_first_stage(model, params, *share)
        return jax.tree.leaves(details_of(find(model, params, first, selection)))

    parallel = DataParallel(jax.local_devices()) if count > 1 else None
    is_own = isinstance(model.config.backbone, Backbone)  # code that the cache cannot see
    if parallel:
        mapped, params = parallel.map(look), parallel.replicate(params)
    elif is_own or jax.config.jax_disable_jit or jax.config.jax_default_device:
        mapped = jax.jit(look)
    else:
        mapped = cached_jit(look, repr((model.config, model.num_classes, model.precision)))

    def run(selection: Selection, batch: tuple) -> Details:
        leaves = mapped((params, selection), parallel.split(batch) if parallel else batch)
        return Details(Detections(*leaves[:4]), leaves[4], leaves[5], Proposals(*leaves[6:]))

    return run


def _many[Photos: Iterable[PhotoLike]](photos: Photos) -> Photos:
    # Iterating over one photo would take its letters or its rows for photos.
    is_one_array = getattr(photos, "ndim", 4) < 4
    if is_one_array or isinstance(photos, str | PathLike | Image.Image):
        raise InputError("give a list of photos, as in detector.predict([photo])")
    return photos
