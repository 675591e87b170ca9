"""The forms of the weights that inference runs on, derived from the stored float32 at load."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrcnn.config import InferencePrecision, Precision
from jrcnn.model.faster_rcnn import Params
from jrcnn.networks.int8 import quantize_kernel
from jrcnn.networks.winograd import transform_kernel

Form = Callable[[Array], dict[str, Array]]


def activation_precision(precision: InferencePrecision) -> Precision:
    if precision == "int8":
        return "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return precision


def derive_params(params: Params, precision: InferencePrecision) -> Params:
    """Puts `params` on the device, each layer in its fastest form at `precision`."""
    dense: Form = _int8 if precision == "int8" else partial(_cast, precision)
    if jax.default_backend() != "cpu":
        convolution: Form = partial(_cast, activation_precision(precision))
    else:
        convolution = _int8 if precision == "int8" and has_int8_instructions() else _winograd

    def derive(path: Any, layer: Params) -> Params:
        layer = jax.device_put(layer)
        if layer["kernel"].ndim == 4:
            # The first layer is cheap, and rounding the pixels would cost the most.
            is_first = layer["kernel"].shape[2] == 3
            return layer if is_first else layer | convolution(layer["kernel"])
        return layer | dense(layer["kernel"]) if path[0].key == "roi_head" else layer

    return jax.tree.map_with_path(derive, params, is_leaf=lambda node: "kernel" in node)


def has_int8_instructions() -> bool:
    """VNNI, or Arm's dot product. Without them, float32 Winograd is twice as fast as int8."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return bool(found & {"AVX512_ICL", "ASIMDDP"})


def _cast(dtype: str, kernel: Array) -> dict[str, Array]:
    return {"kernel": jnp.asarray(kernel, dtype)}


def _winograd(kernel: Array) -> dict[str, Array]:
    return {"winograd": jax.jit(transform_kernel)(kernel)}


@jax.jit
def _int8(kernel: Array) -> dict[str, Array]:
    return dict(zip(("kernel", "scale"), quantize_kernel(kernel), strict=True))
