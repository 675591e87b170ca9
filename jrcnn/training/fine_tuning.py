"""Starting a run from a trained model, whose classes may be others."""

import jax
import numpy as np
from jax import Array

from jrcnn.data.records import labeller
from jrcnn.inference.model_file import TrainedModel
from jrcnn.model.faster_rcnn import FasterRCNN, Params
from jrcnn.model.parameters import flatten, unflatten, with_new_layers


def params_from(trained: TrainedModel, model: FasterRCNN, classes: tuple, key: Array) -> Params:
    """The trained weights. New are only the outputs for other classes, or for other anchors."""
    source = FasterRCNN(trained.config, len(trained.classes))
    same_anchors = _anchors(source) == _anchors(model)
    replaced = "predictor/" if same_anchors else ("predictor/", "rpn/objectness/", "rpn/deltas/")
    old = flatten(trained.params)
    kept = {name: x for name, x in old.items() if not name.startswith(replaced)}
    new = flatten(with_new_layers(model, key, kept))
    places = np.concatenate([[0], labeller(trained.classes)(classes) + 1])
    known = np.concatenate([[True], places[1:] > 0])  # the background comes first

    def outputs(name: str) -> np.ndarray:
        shape = new[name].shape
        taken = old[name].reshape(*shape[:-1], len(trained.classes) + 1, -1)[..., places, :]
        return np.where(known[:, None], taken, np.reshape(new[name], taken.shape)).reshape(shape)

    predictor = {name: outputs(name) for name in new if name.startswith("predictor/")}
    return jax.device_put(unflatten(new | predictor))


def _anchors(model: FasterRCNN) -> tuple:
    return model.anchor_sizes, model.config.anchor_ratios
