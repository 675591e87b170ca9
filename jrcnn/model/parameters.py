"""Making the parameter tree, and taking it apart."""

from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from jrcnn.errors import InputError, some_of
from jrcnn.model.faster_rcnn import FasterRCNN, Params
from jrcnn.networks.pretrained import pretrained_weights


class Blueprint(NamedTuple):
    """By path."""

    shapes: dict[str, jax.ShapeDtypeStruct]
    modules: dict[str, nn.Module]


def init_params(model: FasterRCNN, key: Array, pretrained: str = "imagenet") -> Params:
    """New float32 parameters. `pretrained` is imagenet, a `.safetensors` file, or none."""
    weights = pretrained_weights(model.backbone, pretrained)
    if wrong := wrong_shapes(model, weights):
        raise InputError(f"{pretrained}: {some_of(wrong)} do not fit {model.backbone.name}")
    return with_new_layers(model, key, weights)


def with_new_layers(model: FasterRCNN, key: Array, weights: dict[str, Any]) -> Params:
    """`weights`, and random values for the paths that they lack."""

    @jax.jit
    def new_layers(key: Array) -> dict[str, Array]:
        # What is left out here is never computed.
        return {name: x for name, x in _random(model, key).items() if name not in weights}

    loaded = jax.device_put({name: np.asarray(x, np.float32) for name, x in weights.items()})
    return unflatten(new_layers(key) | loaded)


@lru_cache(8)
def blueprint(model: FasterRCNN) -> Blueprint:
    modules = {}

    def note(method: Any, args: tuple, kwargs: dict, context: Any) -> Any:
        modules["/".join(context.module.path)] = context.module.clone()
        return method(*args, **kwargs)

    with nn.intercept_methods(note):
        return Blueprint(jax.eval_shape(lambda: _random(model, jax.random.key(0))), modules)


def param_shapes(model: FasterRCNN) -> dict[str, jax.ShapeDtypeStruct]:
    return blueprint(model).shapes


def wrong_shapes(model: FasterRCNN, weights: dict[str, Any]) -> list[str]:
    """The names in `weights` that `model` lacks, or has in another shape."""
    shapes = {name: x.shape for name, x in param_shapes(model).items()}
    return [name for name, x in weights.items() if shapes.get(name) != x.shape]


def split_params(params: Params, frozen: tuple[str, ...]) -> tuple[Params, Params]:
    """The trainable parameters, and those whose paths start with one of `frozen`."""
    flat = flatten(params)
    fixed = {k: x for k, x in flat.items() if any(begins_with(k, start) for start in frozen)}
    return unflatten({name: x for name, x in flat.items() if name not in fixed}), unflatten(fixed)


def begins_with(path: str, start: str) -> bool:
    """`*` in `start` stands for anything."""
    return fnmatchcase(path, f"{start}*")


def merge_params(trainable: Params, frozen: Params) -> Params:
    return unflatten(flatten(trainable) | flatten(frozen))


flatten = partial(traverse_util.flatten_dict, sep="/")
unflatten = partial(traverse_util.unflatten_dict, sep="/")


def _random(model: FasterRCNN, key: Array) -> dict[str, Array]:
    side = 2 * model.backbone.strides[-1]  # a wrong stride then shows
    images, sizes = jnp.zeros((1, side, side, 3), jnp.uint8), jnp.full((1, 2), side)
    variables = model.init(key, images, sizes)
    if others := sorted(set(variables) - {"params"}):
        raise InputError(
            f"backbone {model.backbone.name} has {some_of(others)}, but only params are stored; "
            "use a norm with no statistics, such as nn.GroupNorm"
        )
    return flatten(variables["params"])
