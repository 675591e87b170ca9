"""Making the parameter tree, and taking it apart."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util
from jax import Array

from jrcnn.errors import InputError, some_of
from jrcnn.model.faster_rcnn import FasterRCNN, Params


def init_params(model: FasterRCNN, key: Array, pretrained: str = "imagenet") -> Params:
    """New float32 parameters. `pretrained` is imagenet, a `.safetensors` file, or none."""
    weights = model.backbone.pretrained_weights(pretrained)
    if wrong := wrong_shapes(model, weights):
        raise InputError(f"{pretrained}: {some_of(wrong)} do not fit {model.config.backbone}")

    @jax.jit
    def new_layers(key: Array) -> dict[str, Array]:
        # What is left out here is never computed.
        return {name: x for name, x in _random(model, key).items() if name not in weights}

    loaded = {name: jnp.asarray(x, jnp.float32) for name, x in weights.items()}
    return unflatten(new_layers(key) | loaded)


def param_shapes(model: FasterRCNN) -> dict[str, jax.ShapeDtypeStruct]:
    return jax.eval_shape(lambda: _random(model, jax.random.key(0)))


def wrong_shapes(model: FasterRCNN, weights: dict[str, Any]) -> list[str]:
    """The names in `weights` that `model` lacks, or has in another shape."""
    shapes = {name: x.shape for name, x in param_shapes(model).items()}
    return [name for name, x in weights.items() if shapes.get(name) != x.shape]


def split_params(params: Params, frozen: tuple[str, ...]) -> tuple[Params, Params]:
    """The trainable parameters, and those whose paths start with one of `frozen`."""
    flat = flatten(params)
    fixed = {name: x for name, x in flat.items() if name.startswith(frozen)}
    return unflatten({name: x for name, x in flat.items() if name not in fixed}), unflatten(fixed)


def merge_params(trainable: Params, frozen: Params) -> Params:
    return unflatten(flatten(trainable) | flatten(frozen))


flatten = partial(traverse_util.flatten_dict, sep="/")
unflatten = partial(traverse_util.unflatten_dict, sep="/")


def _random(model: FasterRCNN, key: Array) -> dict[str, Array]:
    side = model.backbone.stride
    images, sizes = jnp.zeros((1, side, side, 3), jnp.uint8), jnp.full((1, 2), side)
    return flatten(model.init(key, images, sizes)["params"])
