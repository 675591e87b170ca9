"""`model.safetensors`: float32 weights, with what inference needs as JSON in the metadata."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import safetensors.numpy

from jrcnn.backbone import Backbone
from jrcnn.config import OWN_BACKBONE, ModelConfig, as_json
from jrcnn.data.resizing import Mode, Resize
from jrcnn.errors import InputError, some_of
from jrcnn.files import replacing
from jrcnn.model.faster_rcnn import FasterRCNN, Params
from jrcnn.model.parameters import flatten, param_shapes, unflatten

FILE_NAME = "model.safetensors"
FORMAT_VERSION = 3  # earlier formats lack some settings, whose defaults are what they did
METADATA_KEY = "jrcnn"


class TrainedModel(NamedTuple):
    config: ModelConfig
    resize: Resize
    classes: tuple[str, ...]
    params: Params


def write_model(path: Path, trained: TrainedModel) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "classes": trained.classes,
        "model": as_json(trained.config),
        "resize": as_json(trained.resize),
    }
    weights = {k: np.ascontiguousarray(x, np.float32) for k, x in flatten(trained.params).items()}
    with replacing(path) as partial:
        safetensors.numpy.save_file(weights, partial, {METADATA_KEY: json.dumps(header)})


def read_settings(path: Path, backbone: Backbone | None = None) -> ModelConfig:
    with _opened(path) as (path, file):
        return _read_header(path, file.metadata() or {}, backbone)[0]


def read_model(path: Path, backbone: Backbone | None = None) -> TrainedModel:
    """`path` is a model file, or the work directory that holds one.

    `backbone` is used if the model has one of the user's own.
    """
    with _opened(path) as (path, file):
        config, resize, classes = _read_header(path, file.metadata() or {}, backbone)
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    shapes = param_shapes(FasterRCNN(config, len(classes)))
    expected, found = ({(k, x.shape) for k, x in tree.items()} for tree in (shapes, weights))
    if wrong := sorted({name for name, _ in expected ^ found}):
        raise InputError(f"{path}: {some_of(wrong)} do not fit its settings; copy it again")
    return TrainedModel(config, resize, classes, unflatten(weights))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Path, Any]]:
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path}: no such model; give a finished run's directory or {FILE_NAME}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield path, file
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: cut short, or not a model ({error}); copy it again") from error


def _read_header(
    path: Path, metadata: dict[str, str], backbone: Backbone | None
) -> tuple[ModelConfig, Resize, tuple]:
    if METADATA_KEY not in metadata:
        raise InputError(f"{path}: not a jrcnn model; give the {FILE_NAME} that training wrote")
    with _blaming_damage(path):
        header = json.loads(metadata[METADATA_KEY])
        version = int(header["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: model format {version} is newer than this jrcnn; upgrade jrcnn")
    with _blaming_damage(path):
        settings: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in header["model"].items()
        }
        stored = str(settings.pop("backbone"))
        config, resize = ModelConfig(**settings), Resize(**header["resize"])
        if resize.mode not in get_args(Mode):
            raise ValueError(f"unknown resize mode {resize.mode}")
        chosen: Any = backbone if stored.startswith(OWN_BACKBONE) else stored
        if as_json(chosen) == stored:
            return replace(config, backbone=chosen), resize, tuple(header["classes"])
    raise InputError(
        f"{path}: a model file holds no code, so give its backbone "
        f"{stored.removeprefix(OWN_BACKBONE)!r} again: pass --config=FILE, or backbone= to load"
    )


@contextmanager
def _blaming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: its settings are damaged ({error}); copy it again") from error
