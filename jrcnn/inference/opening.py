"""Opening whatever a user may give as a model."""

from dataclasses import replace
from os import PathLike
from typing import Any

from jrcnn.backbone import Backbone
from jrcnn.config import SCORING
from jrcnn.errors import InputError, some_of
from jrcnn.inference.model_file import TrainedModel, read_model
from jrcnn.inference.published import locate


def open_model(model: str | PathLike, backbone: Backbone | None, **scoring: Any) -> TrainedModel:
    if others := [name for name in scoring if name not in SCORING]:
        raise InputError(f"cannot set {some_of(others)} on a model; only {some_of(SCORING)}")
    if scoring.get("score_with_objectness", False) not in (True, False):  # "False" would be on
        raise InputError("score_with_objectness must be True or False")
    trained = read_model(locate(model), backbone)
    return trained._replace(config=replace(trained.config, **scoring))
