"""The forms of the weights that inference runs on, derived from the stored float32 at load."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jrcnn.config import InferencePrecision, Precision
from jrcnn.model.faster_rcnn import FasterRCNN, Params
from jrcnn.model.parameters import blueprint
from jrcnn.networks.convolution import Conv
from jrcnn.networks.dense import Dense
from jrcnn.networks.int8 import quantize_kernel
from jrcnn.networks.winograd import transform_kernel


def activation_precision(precision: InferencePrecision) -> Precision:
    if precision == "int8":
        return "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return precision


def derive_params(model: FasterRCNN, params: Params, precision: InferencePrecision) -> Params:
    """Puts `params` on the device, each of jrcnn's layers in its fastest form at `precision`."""
    modules, on_cpu = blueprint(model).modules, jax.default_backend() == "cpu"
    int8_convolutions = precision == "int8" and on_cpu and has_int8_instructions()

    def form(module: Any, kernel: Array) -> dict[str, Array]:
        if isinstance(module, Dense):
            return _int8(kernel) if precision == "int8" else {"kernel": kernel.astype(precision)}
        # The first layer is cheap, and rounding the pixels would cost the most.
        if not isinstance(module, Conv) or kernel.shape[2] == 3:
            return {}
        if int8_convolutions:
            return _int8(kernel)
        if on_cpu and (module.size, module.stride) == (3, 1):
            return {"winograd": jax.jit(transform_kernel)(kernel)}
        return {"kernel": kernel.astype(model.precision)}

    def derive(path: Any, layer: Any) -> Any:
        module = modules.get("/".join(part.key for part in path))
        if isinstance(module, Conv) and module.norm_init:
            kernel = np.multiply(layer["kernel"], layer["norm_scale"])
            layer = {"kernel": kernel, "norm_shift": layer["norm_shift"]}
        layer = jax.device_put(layer)
        return layer | form(module, layer["kernel"]) if isinstance(layer, dict) else layer

    return jax.tree.map_with_path(derive, params, is_leaf=_is_layer)


def _is_layer(node: Any) -> bool:
    return isinstance(node, dict) and "kernel" in node


def has_int8_instructions() -> bool:
    """VNNI, or Arm's dot product. Without them, float32 Winograd is twice as fast as int8."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return bool(found & {"AVX512_ICL", "ASIMDDP"})


@jax.jit
def _int8(kernel: Array) -> dict[str, Array]:
    return dict(zip(("kernel", "scale"), quantize_kernel(kernel), strict=True))
