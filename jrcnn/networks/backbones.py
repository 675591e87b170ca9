"""Everything that differs between architectures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import flax.linen as nn

from jrcnn.errors import InputError
from jrcnn.networks.pretrained import Weights, download_weights, read_weights, vgg16_from_torch
from jrcnn.networks.vgg import VGG16_STAGES, VGGHead, VGGTrunk


@dataclass(frozen=True)
class Backbone:
    trunk: Callable[[], nn.Module]  # (pixels, extents) -> features, zero outside each extent
    roi_head: Callable[[], nn.Module]  # (pooled, dropout) -> one vector per RoI
    stride: int
    pixel_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    pixel_std: tuple[float, float, float] = (58.395, 57.12, 57.375)
    frozen: tuple[str, ...] = ()  # prefixes of the parameters that keep their pretrained values
    hub_repository: str | None = None
    from_torch: Callable[[Weights], Weights] | None = None

    def pretrained_weights(self, source: str) -> Weights:
        """The weights that `train.pretrained` names: imagenet, a file, or none."""
        if source.lower() == "none":
            return {}
        if self.hub_repository is None or self.from_torch is None:
            raise InputError("this backbone has no pretrained weights; set train.pretrained=none")
        path = download_weights(self.hub_repository) if source == "imagenet" else Path(source)
        state = read_weights(path.expanduser())
        try:
            return self.from_torch(state)
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{path}: not the layers of {self.hub_repository} ({error}); give that model's file"
            ) from error


BACKBONES = {
    "vgg16": Backbone(
        trunk=partial(VGGTrunk, VGG16_STAGES),
        roi_head=partial(VGGHead, 4096),
        stride=16,
        frozen=("trunk/conv1_", "trunk/conv2_"),
        hub_repository="timm/vgg16.tv_in1k",
        from_torch=vgg16_from_torch,
    ),
    "vgg_tiny": Backbone(
        trunk=partial(VGGTrunk, ((16,), (32,), (32, 32), (48, 48))),
        roi_head=partial(VGGHead, 128),
        stride=8,
    ),
}
