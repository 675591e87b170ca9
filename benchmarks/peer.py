"""torchvision's FasterRCNN on the same backbones, with the same counts and frozen layers.

It imports no JAX, so that a process which times it pays for none.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from torch import nn
from torchvision.models import vgg
from torchvision.models.detection import faster_rcnn, rpn
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import MultiScaleRoIAlign, roi_pool

from jrcnn.config import Config


class RoIPool(MultiScaleRoIAlign):
    """The paper's max pooling, in the place that torchvision keeps for RoIAlign."""

    def forward(self, x: dict, boxes: list, image_shapes: list) -> torch.Tensor:
        # It has no bfloat16 kernel on CPUs.
        return roi_pool(x["0"].float(), [b.float() for b in boxes], 7, 1 / 16)


def build_peer(config: Config, num_classes: int) -> nn.Module:
    if config.model.backbone != "vgg16":
        return resnet50_peer(num_classes)
    model, loss, short_side = config.model, config.train.loss, config.data.short_side
    backbone = vgg.make_layers(vgg.cfgs["D"][:-1])
    backbone.out_channels = 512
    backbone[:10].requires_grad_(False)
    head = OrderedDict(flatten=nn.Flatten())
    for name, inputs in (("fc6", 512 * 7 * 7), ("fc7", 4096)):
        head |= {name: nn.Linear(inputs, 4096), f"{name}_relu": nn.ReLU(inplace=True)}
        head[f"{name}_dropout"] = nn.Dropout(loss.dropout)
    pooler = RoIPool if model.roi_operator == "pool" else MultiScaleRoIAlign
    return faster_rcnn.FasterRCNN(
        backbone,
        min_size=short_side,
        max_size=config.data.long_side or round(short_side * 5 / 3),
        size_divisible=1,
        rpn_anchor_generator=rpn.AnchorGenerator((model.anchor_sizes,), (model.anchor_ratios,)),
        rpn_pre_nms_top_n_train=loss.proposal_candidates,
        rpn_post_nms_top_n_train=loss.proposals,
        rpn_pre_nms_top_n_test=model.proposal_candidates,
        rpn_post_nms_top_n_test=model.proposals,
        box_roi_pool=pooler(["0"], output_size=7, sampling_ratio=2),
        box_head=nn.Sequential(head),
        box_predictor=faster_rcnn.FastRCNNPredictor(4096, num_classes + 1),
        box_batch_size_per_image=loss.head.samples,
        box_nms_thresh=model.nms_iou,
        box_score_thresh=model.score_threshold,
    )


def resnet50_peer(num_classes: int) -> nn.Module:
    """`fasterrcnn_resnet50_fpn` as it is built from pretrained weights: with frozen norms."""
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, trainable_layers=3)
    return faster_rcnn.FasterRCNN(backbone, num_classes + 1)


def peer_state(peer: nn.Module, weights: dict[str, Any]) -> dict[str, torch.Tensor]:
    """The peer's state dict for jrcnn's weights, which are keyed as in a model file."""
    convolutions = [i for i, layer in enumerate(peer.backbone) if isinstance(layer, nn.Conv2d)]
    trunk = sorted({name.rpartition("/")[0] for name in weights if name.startswith("trunk/")})
    names = {ours: f"backbone.{i}" for ours, i in zip(trunk, convolutions, strict=True)} | {
        "rpn/conv": "rpn.head.conv.0.0",
        "rpn/objectness": "rpn.head.cls_logits",
        "rpn/deltas": "rpn.head.bbox_pred",
        "roi_head/fc6": "roi_heads.box_head.fc6",
        "roi_head/fc7": "roi_heads.box_head.fc7",
        "predictor/classes": "roi_heads.box_predictor.cls_score",
        "predictor/deltas": "roi_heads.box_predictor.bbox_pred",
    }
    state, shapes = {}, {name: x.shape for name, x in peer.state_dict().items()}
    for ours, theirs in names.items():
        kernel, bias = np.asarray(weights[f"{ours}/kernel"]), np.asarray(weights[f"{ours}/bias"])
        if ours == "rpn/objectness":  # a two-way softmax is a sigmoid of the logits' difference
            kernel, bias = kernel[:, 1::2] - kernel[:, ::2], bias[1::2] - bias[::2]
        if ours == "roi_head/fc6":
            kernel = kernel.reshape(7, 7, 512, -1)
        kernel = kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T
        state[f"{theirs}.weight"] = torch.tensor(kernel.reshape(shapes[f"{theirs}.weight"]).copy())
        state[f"{theirs}.bias"] = torch.tensor(bias)
    return state
