import numpy as np
import pytest
import safetensors.numpy

import jrcnn
from jrcnn.model.parameters import param_shapes, split_params, unflatten
from jrcnn.networks.backbones import BACKBONES
from jrcnn.networks.pretrained import pretrained_weights

VGG16 = BACKBONES["vgg16"]


def test_vgg16_has_the_papers_layers_and_freezes_the_first_two_stages():
    shapes = param_shapes(jrcnn.FasterRCNN(jrcnn.ModelConfig(), num_classes=20))
    assert sum(name.startswith("trunk/") and "kernel" in name for name in shapes) == 13
    assert shapes["roi_head/fc6/kernel"].shape == (7 * 7 * 512, 4096)
    assert shapes["rpn/objectness/kernel"].shape == (512, 18)
    assert shapes["rpn/deltas/kernel"].shape == (512, 36)
    assert shapes["predictor/deltas/kernel"].shape == (4096, 84)
    _, frozen = split_params(unflatten(shapes), VGG16.frozen)
    assert sorted(frozen["trunk"]) == ["conv1_1", "conv1_2", "conv2_1", "conv2_2"]


def test_a_wrong_weights_file_is_named(tmp_path):
    (tmp_path / "pickle.pth").write_bytes(b"PK\x03\x04" + bytes(40))
    safetensors.numpy.save_file({"fc.weight": np.zeros(3)}, tmp_path / "other.safetensors")
    for name in ("missing.safetensors", "pickle.pth", "other.safetensors"):
        with pytest.raises(jrcnn.InputError, match=name):
            pretrained_weights(VGG16, str(tmp_path / name))


def test_offline_the_message_says_which_file_to_get(monkeypatch):
    def refuse(*args):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(jrcnn.InputError, match=r"timm/vgg16.tv_in1k.*train.pretrained=FILE"):
        pretrained_weights(VGG16, "imagenet")
