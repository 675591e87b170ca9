"""Starting a run from a trained model, whose classes may be others."""

import jax
import numpy as np
from jax import Array

from jrcnn.data.records import labeller
from jrcnn.inference.model_file import TrainedModel
from jrcnn.model.faster_rcnn import FasterRCNN, Params
from jrcnn.model.parameters import flatten, init_params, unflatten


def params_from(trained: TrainedModel, model: FasterRCNN, classes: tuple, key: Array) -> Params:
    """The trained weights. New are only the outputs for other classes, or for other anchors."""
    old, new = flatten(trained.params), flatten(init_params(model, key, "none"))
    source = FasterRCNN(trained.config, len(trained.classes))
    same_anchors = _anchors(source) == _anchors(model)
    places = np.concatenate([[0], labeller(trained.classes)(classes) + 1])
    known = np.concatenate([[True], places[1:] > 0])  # the background comes first

    def weights(name: str) -> Array | np.ndarray:
        if name.startswith("predictor/"):
            shape = new[name].shape
            kept = old[name].reshape(*shape[:-1], len(trained.classes) + 1, -1)[..., places, :]
            return np.where(known[:, None], kept, np.reshape(new[name], kept.shape)).reshape(shape)
        is_anchor_output = name.startswith("rpn/") and not name.startswith("rpn/conv/")
        return new[name] if is_anchor_output and not same_anchors else old[name]

    return jax.device_put(unflatten({name: weights(name) for name in new}))


def _anchors(model: FasterRCNN) -> tuple:
    return model.anchor_sizes, model.config.anchor_ratios
