"""`model.safetensors`: float32 weights, with what inference needs as JSON in the metadata."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from jrcnn.config import ModelConfig
from jrcnn.data.resizing import FILTERS, Resize
from jrcnn.errors import InputError, some_of
from jrcnn.files import replacing
from jrcnn.model.faster_rcnn import FasterRCNN, Params
from jrcnn.model.parameters import flatten, param_shapes, unflatten

FILE_NAME = "model.safetensors"
FORMAT_VERSION = 1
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
        "model": asdict(trained.config),
        "resize": asdict(trained.resize),
    }
    weights = {k: np.ascontiguousarray(x, np.float32) for k, x in flatten(trained.params).items()}
    with replacing(path) as partial:
        safetensors.numpy.save_file(weights, partial, {METADATA_KEY: json.dumps(header)})


def read_settings(path: Path) -> ModelConfig:
    with _opened(path) as (path, file):
        return _read_header(path, file.metadata() or {})[0]


def read_model(path: Path) -> TrainedModel:
    """`path` is a model file, or the work directory that holds one."""
    with _opened(path) as (path, file):
        config, resize, classes = _read_header(path, file.metadata() or {})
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


def _read_header(path: Path, metadata: dict[str, str]) -> tuple[ModelConfig, Resize, tuple]:
    if METADATA_KEY not in metadata:
        raise InputError(f"{path}: not a jrcnn model; give the {FILE_NAME} that training wrote")
    try:
        header = json.loads(metadata[METADATA_KEY])
        if (version := header["format_version"]) <= FORMAT_VERSION:
            settings: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in header["model"].items()
            }
            resize = Resize(**header["resize"])
            if resize.mode not in FILTERS:
                raise ValueError(f"unknown resize mode {resize.mode}")
            return ModelConfig(**settings), resize, tuple(header["classes"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: its settings are damaged ({error}); copy it again") from error
    raise InputError(f"{path}: model format {version} is newer than this jrcnn; upgrade jrcnn")
