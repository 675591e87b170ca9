"""Filling in the settings that a config leaves to the data, and to the model it starts from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from jrcnn.backbone import Backbone
from jrcnn.config import Config, ModelConfig
from jrcnn.data import fitting
from jrcnn.data.records import Record
from jrcnn.inference.model_file import read_settings
from jrcnn.inference.published import locate
from jrcnn.model.anchors import all_sizes
from jrcnn.model.detections import USUAL_MAX_DETECTIONS
from jrcnn.networks.backbones import backbone_of

Choices = dict[str, Any]  # by names such as "model.anchor_sizes"

FROM_INIT = ("backbone", "roi_operator", "geometry", "anchor_ratios")  # its weights need them
COVERAGE_TOLERANCE = 0.05  # new anchors must match this many more boxes to be worth new weights


def choose(
    config: Config,
    records: Sequence[Record],
    boxes: np.ndarray,
    num_classes: int,
    num_devices: int,
    earlier: Choices,
) -> Choices:
    """A resumed run keeps its `earlier` choices, whatever has become of devices and photos."""
    chosen: Choices = {}
    earlier = {name: tuple(x) if isinstance(x, list) else x for name, x in earlier.items()}  # JSON

    @cache
    def initial() -> ModelConfig | None:
        init, backbone = config.train.init, backbone_of(config.model.backbone)
        return read_settings(locate(init), backbone) if init else None

    def decide(name: str, fit: Callable[[], Any], given: object = None) -> None:
        if given is None:
            chosen[name] = earlier[name] if name in earlier else fit()

    if config.train.init and earlier:
        chosen |= {name: earlier[name] for name in earlier if name.split(".")[1] in FROM_INIT}
    elif config.train.init:
        inherited = {f"model.{name}": getattr(initial(), name) for name in FROM_INIT}
        # A user's own backbone is the config's already, and has no stored form.
        chosen |= {name: x for name, x in inherited.items() if not isinstance(x, Backbone)}
    model, train = apply(config, chosen).model, config.train
    limit = max(USUAL_MAX_DETECTIONS, 2 * max(len(record.boxes) for record in records))
    decide("model.anchor_sizes", lambda: _anchor_sizes(boxes, model, initial()), model.anchor_sizes)
    decide(
        "model.min_proposal_size",
        lambda: fitting.fit_min_proposal_size(boxes),
        model.min_proposal_size,
    )
    decide("model.max_detections", lambda: limit, model.max_detections)
    schedule = train.steps or train.images
    decide("train.images", lambda: fitting.fit_schedule(len(records), num_classes), schedule)
    decide("train.batch_size", lambda: num_devices * train.accumulate, train.batch_size)
    return chosen


def anchor_advice(config: Config, boxes: np.ndarray) -> list[str]:
    share = _coverage(boxes, config.model, all_sizes(config.model))
    advice = "raise data.short_side if the objects are tiny, or set model.anchor_ratios if thin"
    return [f"the anchors match only {share:.0%} of the boxes; {advice}"] if share < 0.5 else []


def apply(config: Config, chosen: Choices) -> Config:
    for name, value in chosen.items():
        section, field = name.split(".")
        config = replace(config, **{section: replace(getattr(config, section), **{field: value})})
    return config


def _anchor_sizes(boxes: np.ndarray, model: ModelConfig, initial: ModelConfig | None) -> tuple:
    fitted = fitting.fit_anchor_sizes(boxes, backbone_of(model.backbone).strides)
    if not (initial and initial.anchor_sizes):
        return fitted
    gain = _coverage(boxes, model, fitted) - _coverage(boxes, model, initial.anchor_sizes)
    return fitted if gain > COVERAGE_TOLERANCE else initial.anchor_sizes


def _coverage(boxes: np.ndarray, model: ModelConfig, sizes: Sequence[float]) -> float:
    strides = backbone_of(model.backbone).strides
    iou = fitting.best_anchor_iou(boxes, sizes, model.anchor_ratios, strides)
    return float((iou >= 0.5).mean())
