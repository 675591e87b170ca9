"""ImageNet weights, from the Hugging Face hub or a local file, in Flax's layout."""

import re
from pathlib import Path

import numpy as np
import safetensors.numpy

from jrcnn.backbone import Backbone
from jrcnn.errors import InputError
from jrcnn.networks.vgg import VGG16_STAGES

Weights = dict[str, np.ndarray]  # keys are paths such as "trunk/conv1_1/kernel"

BATCH_NORM_EPSILON = 1e-5


def pretrained_weights(backbone: Backbone, source: str) -> Weights:
    """The weights that `train.pretrained` names: imagenet, a file, or none."""
    if source.lower() == "none":
        return {}
    if source != "imagenet":
        path = Path(source).expanduser()
    elif backbone.hub_repository:
        path = _download(backbone.hub_repository)
    else:
        raise InputError(f"{backbone.name} has no ImageNet weights; set train.pretrained=none")
    try:
        state = safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path}: {error}; train.pretrained must be imagenet, none or a .safetensors file"
        ) from error
    try:
        return backbone.from_torch(state) if backbone.from_torch else state
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{path}: not the layers of {backbone.hub_repository} ({error}); give that model's file"
        ) from error


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors come from several HTTP libraries
        raise InputError(
            f"cannot download {repository} ({type(error).__name__}); get model.safetensors from "
            f"https://huggingface.co/{repository} and pass --config.train.pretrained=FILE"
        ) from error


def vgg16_from_torch(state: Weights) -> Weights:
    """Renames and transposes a VGG16 state dict, timm's or torchvision's."""
    weights = {}

    def take(name: str, source: str, shape: tuple[int, ...]) -> np.ndarray:
        weights[f"{name}/bias"] = state[f"{source}.bias"]
        return state[f"{source}.weight"].reshape(shape).transpose(2, 3, 1, 0)

    index = 0
    for stage, widths in enumerate(VGG16_STAGES, 1):
        for layer, width in enumerate(widths, 1):
            name = f"trunk/conv{stage}_{layer}"
            weights[f"{name}/kernel"] = take(name, f"features.{index}", (width, -1, 3, 3))
            index += 2  # a ReLU follows each convolution,
        index += 1  # and a pool each stage

    is_timm = "pre_logits.fc1.weight" in state
    sources = ("pre_logits.fc1", "pre_logits.fc2") if is_timm else ("classifier.0", "classifier.3")
    # Seen as a 7x7 convolution, fc6 turns from C, H, W order to H, W, C like the others.
    for name, source, side in zip(("roi_head/fc6", "roi_head/fc7"), sources, (7, 1), strict=True):
        weights[f"{name}/kernel"] = take(name, source, (4096, -1, side, side)).reshape(-1, 4096)
    return weights


def resnet_from_torch(state: Weights, epsilon: float = BATCH_NORM_EPSILON) -> Weights:
    """Renames and transposes a ResNet state dict, timm's or torchvision's."""
    layers = {"stem": ("conv1", "bn1")}
    for key in state:
        if found := re.fullmatch(r"(layer\d)\.(\d+)\.(?:conv(\d)|downsample\.0)\.weight", key):
            stage, block, number = found.groups()
            name = f"{stage}_{block}/" + (f"conv{number}" if number else "shortcut")
            norm = f"{stage}.{block}." + (f"bn{number}" if number else "downsample.1")
            layers[name] = key.removesuffix(".weight"), norm
    weights: Weights = {}
    for name, (conv, norm) in layers.items():
        scale, shift = frozen_norm(state, norm, epsilon)
        kernel = state[f"{conv}.weight"].transpose(2, 3, 1, 0)
        layer = {"kernel": kernel, "norm_scale": scale, "norm_shift": shift}
        weights |= {f"trunk/body/{name}/{part}": x for part, x in layer.items()}
    return weights


def frozen_norm(state: Weights, name: str, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
    """A batch norm whose statistics no longer change is a scale and a shift."""
    scale = state[f"{name}.weight"] / np.sqrt(state[f"{name}.running_var"] + epsilon)
    return scale, state[f"{name}.bias"] - state[f"{name}.running_mean"] * scale
