"""A torchvision `fasterrcnn_resnet50_fpn` or `_v2` state dict becomes a model."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jrcnn.config import ModelConfig
from jrcnn.data.resizing import Resize
from jrcnn.errors import InputError, some_of
from jrcnn.inference.model_file import TrainedModel
from jrcnn.model.faster_rcnn import FasterRCNN
from jrcnn.model.parameters import param_shapes, unflatten, wrong_shapes
from jrcnn.networks.pretrained import BATCH_NORM_EPSILON, Weights, frozen_norm, resnet_from_torch

SHORT_SIDE, LONG_SIDE = 800, 1333
WRAPPERS = ("model", "state_dict", "model_state_dict")  # where training scripts put the weights
OLD_NAMES = {  # before torchvision 0.13, these convolutions stood alone and not in a block
    r"(fpn\.\w+_blocks\.\d)\.(?=weight|bias)": r"\1.0.",
    r"(rpn\.head\.conv)\.(?=weight|bias)": r"\1.0.0.",
}
WANTED = "give the state dict of a fasterrcnn_resnet50_fpn or fasterrcnn_resnet50_fpn_v2"


def import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise InputError("torchvision's files need PyTorch to read; pip install torch") from None
    if torch.__version__ < "2.10":  # CVE-2026-24747; it compares as a version
        raise InputError("PyTorch before 2.10 can run code from a file; pip install -U torch")
    return torch


def read_state(path: Path) -> Weights:
    """From a `.pth` or `.safetensors` file. No code in it is run."""
    torch = import_torch()
    from safetensors.torch import load_file

    if not path.is_file():
        raise InputError(f"{path}: no such file; {WANTED}")
    try:
        is_plain = path.suffix.lower() == ".safetensors"
        state: Any = load_file(path) if is_plain else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # pickle, zip and PyTorch each have their own kinds
        raise InputError(
            f"{path}: damaged, or it holds more than tensors and might run code "
            f"({type(error).__name__}); write it with torch.save(model.state_dict(), path)"
        ) from error
    state = state if isinstance(state, Mapping) else {}
    state = next((state[key] for key in WRAPPERS if isinstance(state.get(key), Mapping)), state)
    return {str(k): x.detach().float().numpy() for k, x in state.items() if torch.is_tensor(x)}


def convert(
    path: Path,
    classes: Sequence[str] = (),
    epsilon: float = BATCH_NORM_EPSILON,
    sides: tuple[int, int] = (SHORT_SIDE, LONG_SIDE),
) -> TrainedModel:
    """`classes` lacks the background. The other settings are torchvision's defaults."""
    state = _plain_names(read_state(path))
    is_v2 = "roi_heads.box_head.5.weight" in state
    try:
        weights = _weights(state, is_v2, epsilon)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: not the expected layers ({error}); {WANTED}") from error
    count = len(weights["predictor/classes/bias"]) - 1
    if classes and len(classes) != count:
        raise InputError(
            f"{path} has {count} classes beside the background, and {len(classes)} are named; "
            "name each, but not the background"
        )
    config = ModelConfig(
        backbone="resnet50_fpn_v2" if is_v2 else "resnet50_fpn",
        anchor_sizes=(32, 64, 128, 256, 512),
        min_proposal_size=1e-3,
        proposal_candidates=1000,
        proposals=1000,
        roi_operator="align",
        geometry="torchvision",
        nms_iou=0.5,
        max_detections=100,
    )
    model = FasterRCNN(config, count)
    if wrong := wrong_shapes(model, weights) + sorted(param_shapes(model).keys() - weights.keys()):
        raise InputError(f"{path}: {some_of(wrong)} do not fit; {WANTED}, with its own anchors")
    if not all(np.isfinite(x).all() for x in weights.values()):
        raise InputError(f"{path}: some weights are not finite; give an earlier checkpoint")
    names = tuple(classes) or tuple(f"class {i + 1}" for i in range(count))
    resize = Resize(*sides, "torchvision", model.backbone.size_divisor)
    return TrainedModel(config, resize, names, unflatten(weights))


def _plain_names(state: Weights) -> Weights:
    """Today's names, without what wrappers put first: `module.`, `model.`, `_orig_mod.`."""
    last = "rpn.head.cls_logits.weight"
    prefix = next((key.removesuffix(last) for key in state if key.endswith(last)), "")
    for old, new in OLD_NAMES.items():
        state = {re.sub(old, new, key): x for key, x in state.items()}
    return _under(prefix, state)


def _weights(state: Weights, is_v2: bool, epsilon: float) -> Weights:
    weights = resnet_from_torch(_under("backbone.body.", state), epsilon)
    for name, block in _convolutions(is_v2).items():
        kernel = state[f"{block}.0.weight"].transpose(2, 3, 1, 0)
        if f"{block}.1.running_var" in state:  # v2's batch norms, which inference holds fixed
            scale, bias = frozen_norm(state, f"{block}.1", epsilon)
            kernel = kernel * scale
        else:
            bias = state[f"{block}.0.bias"]
        weights |= {f"{name}/kernel": kernel, f"{name}/bias": bias}
    for name, source in _products(is_v2).items():
        kernel, bias = state[f"{source}.weight"], state[f"{source}.bias"]
        if name == "roi_head/fc6":  # from C, H, W order
            kernel = kernel.reshape(len(bias), -1, 7, 7).transpose(0, 2, 3, 1)
        kernel = kernel.reshape(len(bias), -1).T
        if name == "rpn/objectness":  # a sigmoid is a two-way softmax whose first logit is 0
            kernel, bias = (np.kron(x, np.float32([0, 1])) for x in (kernel, bias))
        weights |= {f"{name}/kernel": kernel, f"{name}/bias": bias}
    return weights


def _convolutions(is_v2: bool) -> dict[str, str]:
    blocks = {"rpn/conv": "rpn.head.conv.0"}
    for i in range(4):
        blocks[f"trunk/lateral{i + 2}"] = f"backbone.fpn.inner_blocks.{i}"
        blocks[f"trunk/output{i + 2}"] = f"backbone.fpn.layer_blocks.{i}"
    if is_v2:
        blocks |= {f"roi_head/conv{i + 1}": f"roi_heads.box_head.{i}" for i in range(4)}
        blocks["rpn/conv2"] = "rpn.head.conv.1"
    return blocks


def _products(is_v2: bool) -> dict[str, str]:
    hidden = {"fc6": "5"} if is_v2 else {"fc6": "fc6", "fc7": "fc7"}
    return {f"roi_head/{ours}": f"roi_heads.box_head.{its}" for ours, its in hidden.items()} | {
        "rpn/objectness": "rpn.head.cls_logits",
        "rpn/deltas": "rpn.head.bbox_pred",
        "predictor/classes": "roi_heads.box_predictor.cls_score",
        "predictor/deltas": "roi_heads.box_predictor.bbox_pred",
    }


def _under(prefix: str, state: Weights) -> Weights:
    return {key.removeprefix(prefix): x for key, x in state.items() if key.startswith(prefix)}
