"""Faster R-CNN in JAX and Flax."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jrcnn.backbone import Backbone
from jrcnn.config import (
    Config,
    DataConfig,
    LossConfig,
    ModelConfig,
    StageConfig,
    TrainConfig,
    load_config,
)
from jrcnn.errors import InputError

if TYPE_CHECKING:
    from jrcnn import ops
    from jrcnn.data.records import DetailedPrediction, Prediction
    from jrcnn.inference.detector import Detector, load
    from jrcnn.model.faster_rcnn import FasterRCNN
    from jrcnn.model.losses import loss
    from jrcnn.model.parameters import init_params
    from jrcnn.networks.plain_convolution import zero_outside
    from jrcnn.padded import Batch, Detections, GroundTruth
    from jrcnn.training.loop import train

__all__ = [
    "Backbone",
    "Batch",
    "Config",
    "DataConfig",
    "DetailedPrediction",
    "Detections",
    "Detector",
    "FasterRCNN",
    "GroundTruth",
    "InputError",
    "LossConfig",
    "ModelConfig",
    "Prediction",
    "StageConfig",
    "TrainConfig",
    "init_params",
    "load",
    "load_config",
    "loss",
    "ops",
    "train",
    "zero_outside",
]

# Imported on first use: `jrcnn --help` should not wait for JAX, nor `jrcnn.ops` for Flax.
_HOMES = {
    "Batch": "padded",
    "DetailedPrediction": "data.records",
    "Detections": "padded",
    "Detector": "inference.detector",
    "FasterRCNN": "model.faster_rcnn",
    "GroundTruth": "padded",
    "Prediction": "data.records",
    "init_params": "model.parameters",
    "load": "inference.detector",
    "loss": "model.losses",
    "train": "training.loop",
    "zero_outside": "networks.plain_convolution",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("jrcnn.ops")
    if name in _HOMES:
        return getattr(import_module(f"jrcnn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jrcnn' has no attribute {name!r}")
