from dataclasses import replace
from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jrcnn
from jrcnn.data.resizing import Resize
from jrcnn.inference.model_file import TrainedModel, write_model
from jrcnn.model.anchors import image_anchors
from jrcnn.model.detections import detect
from jrcnn.model.faster_rcnn import run_first_stage
from jrcnn.model.parameters import flatten, param_shapes, split_params, unflatten
from jrcnn.networks.convolution import Conv
from jrcnn.networks.heads import MLPHead
from jrcnn.networks.pyramid import FeaturePyramid
from jrcnn.networks.resnet import Block
from tests.helpers import assert_trees_close, random_batch, tiny_model, tiny_params


class Body(nn.Module):
    @nn.compact
    def __call__(self, x, extents):
        x = Conv(8, stride=2)(Conv(8, stride=2)(x, extents), extents // 2)
        return [x, Block(4, stride=2, bottleneck=True)(x, extents // 4)]


PYRAMID = jrcnn.Backbone(
    "pyramid",
    partial(FeaturePyramid, Body, 8, inputs=2),
    strides=(4, 8, 16),
    roi_head=partial(MLPHead, 16),
    roi_levels=2,
    rpn_depth=2,
    size_divisor=8,
)
MODEL = tiny_model(backbone=PYRAMID, anchor_sizes=(12, 24, 48), anchor_ratios=(0.5, 1))
IMAGES, SIZES, _ = random_batch([(64, 70), (37, 53)], (64, 70), [0, 0])


@pytest.fixture(scope="module")
def params():
    return tiny_params(MODEL)


def test_detections_do_not_depend_on_the_canvas(params):
    model = MODEL.clone(config=replace(MODEL.config, geometry="torchvision"))
    infer = jax.jit(partial(detect, model, params))
    together, alone = infer(IMAGES, SIZES), infer(IMAGES[1:, :37, :53], SIZES[1:])
    assert alone.valid.sum() >= 10
    assert_array_equal(together.labels[1], alone.labels[0])
    assert_allclose(together.scores[1], alone.scores[0], atol=1e-5)
    assert_allclose(together.boxes[1], alone.boxes[0], atol=1e-2)


def test_scoring_anchors_from_patches_equals_the_whole_map_in_value_and_gradient(params):
    def outputs(params, from_patches):
        first = run_first_stage(MODEL, params, IMAGES, SIZES)
        valid = jax.vmap(partial(image_anchors, MODEL.config))(first).valid
        every = np.tile(np.arange(valid.shape[1]), (2, 1))
        sparse = MODEL.apply({"params": params}, first, every, method="score_anchors")
        both = sparse if from_patches else (first.objectness_logits, first.deltas)
        both = [x * valid[..., None] for x in both]
        return sum((x**2).sum() for x in both), both

    run = jax.jit(jax.grad(outputs, has_aux=True), static_argnums=1)
    assert_trees_close(run(params, True), run(params, False), 1e-4)


def test_resnet_trains_its_last_three_stages_but_none_of_their_norms():
    model = jrcnn.FasterRCNN(jrcnn.ModelConfig("resnet18_fpn"), num_classes=2)
    trainable, _ = split_params(unflatten(param_shapes(model)), model.backbone.frozen)
    body = flatten(trainable["trunk"].pop("body"))
    assert {name[:6] for name in body} == {"layer2", "layer3", "layer4"}
    assert len(body) == 15 and all(name.endswith("/kernel") for name in body)
    assert all(set(layer) == {"kernel", "bias"} for layer in trainable["trunk"].values())


class Plain(nn.Module):
    @nn.compact
    def __call__(self, x, extents):
        return [nn.Conv(8, (3, 3), 4)(nn.Conv(8, (3, 3), 2)(x))]


def test_a_model_file_needs_its_own_backbone_again_and_leaves_its_layers_alone(tmp_path):
    own = jrcnn.Backbone("plain", Plain, strides=(8,))
    model = tiny_model(backbone=own)
    trained = TrainedModel(model.config, Resize(48, 80), ("a", "b", "c"), tiny_params(model))
    write_model(tmp_path / "model", trained)
    for wrong in (None, PYRAMID):
        with pytest.raises(jrcnn.InputError, match="give its backbone 'plain' again"):
            jrcnn.load(tmp_path / "model", backbone=wrong)
    detector = jrcnn.load(tmp_path / "model", "int8", backbone=own)
    assert_trees_close(detector.params["trunk"], trained.params["trunk"], 0)


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, extents):
        return [nn.BatchNorm(True)(x[:, ::8, ::8])]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": jrcnn.Backbone("x", Plain, strides=(16,))}, "a map for each"),
        ({"backbone": jrcnn.Backbone("x", Plain, strides=(8, 16))}, "a map for each"),
        ({"backbone": jrcnn.Backbone("x", Normed, strides=(8,))}, "batch_stats"),
        ({"backbone": PYRAMID}, "2 sizes, and pyramid has 3 levels"),
    ],
)
def test_a_backbone_that_breaks_the_contract_is_named(settings, message):
    with pytest.raises(jrcnn.InputError, match=message):
        param_shapes(tiny_model(**settings))
