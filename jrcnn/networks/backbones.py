"""The backbones that go by name."""

from dataclasses import replace
from functools import partial

from jrcnn.backbone import Backbone
from jrcnn.networks.convolution import HE_NORMAL
from jrcnn.networks.heads import ConvHead, MLPHead
from jrcnn.networks.pretrained import resnet_from_torch, vgg16_from_torch
from jrcnn.networks.pyramid import FeaturePyramid
from jrcnn.networks.resnet import ResNet
from jrcnn.networks.vgg import VGG16_STAGES, VGGTrunk

_VGG16 = Backbone(
    name="vgg16",
    trunk=partial(VGGTrunk, VGG16_STAGES),
    roi_head=partial(MLPHead, 4096, HE_NORMAL),
    strides=(16,),
    frozen=("trunk/conv1_", "trunk/conv2_"),
    hub_repository="timm/vgg16.tv_in1k",
    from_torch=vgg16_from_torch,
)
_VGG_TINY = Backbone(
    name="vgg_tiny",
    trunk=partial(VGGTrunk, ((16,), (32,), (32, 32), (48, 48))),
    roi_head=partial(MLPHead, 128, HE_NORMAL),
    strides=(8,),
)
_RESNET50 = Backbone(
    name="resnet50_fpn",
    trunk=partial(FeaturePyramid, partial(ResNet, (3, 4, 6, 3), bottleneck=True), 256, inputs=4),
    strides=(4, 8, 16, 32, 64),
    roi_levels=4,
    size_divisor=32,
    frozen=("trunk/body/stem/", "trunk/body/layer1_", "trunk/body/*/norm_"),
    hub_repository="timm/resnet50.tv_in1k",
    from_torch=resnet_from_torch,
)
_RESNET50_V2 = replace(_RESNET50, name="resnet50_fpn_v2", roi_head=ConvHead, rpn_depth=2)
# ResNet-50's pyramid and head would cost three times as much as this whole trunk.
_RESNET18 = replace(
    _RESNET50,
    name="resnet18_fpn",
    trunk=partial(FeaturePyramid, partial(ResNet, (2, 2, 2, 2), bottleneck=False), 128, inputs=3),
    roi_head=partial(MLPHead, 512),
    strides=(8, 16, 32, 64),
    roi_levels=3,
    hub_repository="timm/resnet18.a1_in1k",
)
BACKBONES = {b.name: b for b in (_VGG16, _VGG_TINY, _RESNET18, _RESNET50, _RESNET50_V2)}


def backbone_of(setting: str | Backbone) -> Backbone:
    return setting if isinstance(setting, Backbone) else BACKBONES[setting]
