"""Backbones beside timm's."""

from functools import partial

import jax
import numpy as np
import pytest

import jrcnn
from jrcnn.model.parameters import unflatten
from jrcnn.networks.backbones import BACKBONES
from jrcnn.networks.pretrained import pretrained_weights
from tests.helpers import assert_trees_close

pytestmark = pytest.mark.peer
torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")

PIXELS = np.random.default_rng(0).standard_normal((1, 224, 288, 3), np.float32)


@pytest.mark.parametrize("name", ["vgg16", "resnet18_fpn", "resnet50_fpn"])
def test_features_equal_timms_on_the_imagenet_weights(name):
    backbone = BACKBONES[name]
    try:
        params = unflatten(pretrained_weights(backbone, "imagenet"))["trunk"]
    except jrcnn.InputError as error:
        if not isinstance(error.__cause__, OSError):  # only the hub's absence excuses this test
            raise
        pytest.skip(str(error))
    trunk = backbone.trunk()
    trunk, params = (trunk, params) if name == "vgg16" else (trunk.body(), params["body"])
    ours = jax.jit(partial(trunk.apply, {"params": params}))(PIXELS, np.array([[224, 288]]))

    hub_name = backbone.hub_repository.removeprefix("timm/")
    stages = (4,) if name == "vgg16" else (1, 2, 3, 4)
    peer = timm.create_model(hub_name, pretrained=True, features_only=True, out_indices=stages)
    with torch.no_grad():
        theirs = peer.eval()(torch.tensor(PIXELS).permute(0, 3, 1, 2))
    assert_trees_close(ours, [x.permute(0, 2, 3, 1).numpy() for x in theirs], 1e-4)
