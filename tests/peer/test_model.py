"""VGG16 Faster R-CNN beside torchvision's, with the same weights.

Each stage gets the same input on both sides, since top-k and NMS amplify rounding. Where the two
recipes differ, the config follows torchvision, and torchvision is given jrcnn's anchors.
"""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import jrcnn
from jrcnn.model.anchors import image_anchors
from jrcnn.model.detections import Selection, select_detections
from jrcnn.model.faster_rcnn import run_first_stage, run_second_stage
from jrcnn.model.losses import image_losses
from jrcnn.model.parameters import flatten
from jrcnn.model.proposals import propose
from jrcnn.model.targets import head_targets, rpn_targets
from jrcnn.padded import Boxes
from tests.helpers import assert_trees_close

pytestmark = pytest.mark.peer
torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")

SIZE = (203, 266)
KEY = jax.random.key(0)
BCCD = jrcnn.load_config("bccd")
CONFIG = replace(BCCD, model=replace(BCCD.model, roi_operator="pool"))
MODEL, LOSS = jrcnn.FasterRCNN(CONFIG.model, num_classes=3), CONFIG.train.loss
BOXES = np.array([[20.5, 30, 120, 140], [150, 40.25, 200, 85], [90, 60, 260, 200]], np.float32)
TRUTH = jrcnn.GroundTruth(BOXES, np.array([2, 0, 1]), np.ones(3, bool))
NOISE = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
PIXELS = np.asarray(Image.fromarray(NOISE).resize(SIZE[::-1]))


def alone(function, *inputs):
    """Calls a batched function on one image."""
    return jax.tree.map(lambda x: x[0], function(*jax.tree.map(lambda x: x[None], inputs)))


def tensor(x):
    return torch.tensor(np.asarray(x))


@pytest.fixture(scope="module", autouse=True)
def no_grad():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def classifier():
    torch.manual_seed(0)
    network = torchvision.models.vgg16().eval()
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.05)
    return network


@pytest.fixture(scope="module")
def params(classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "vgg16.safetensors"
    safetensors.numpy.save_file({k: x.numpy() for k, x in classifier.state_dict().items()}, path)
    params = jrcnn.init_params(MODEL, KEY, pretrained=str(path))
    path.unlink()
    # Larger outputs spread the scores and move the boxes, as training does.
    return params | jax.tree.map(lambda x: 4 * x, {k: params[k] for k in ("rpn", "predictor")})


@pytest.fixture(scope="module")
def peer(params):
    from benchmarks.peer import build_peer, peer_state

    peer = build_peer(CONFIG, num_classes=3).eval()
    peer.load_state_dict(peer_state(peer, flatten(params)))
    return peer


@pytest.fixture(scope="module")
def first(params):
    run = partial(jax.jit(partial(run_first_stage, MODEL)), params)
    return alone(run, np.pad(PIXELS, ((0, 21), (0, 22), (0, 0))), np.array(SIZE))


@pytest.fixture(scope="module")
def features(first):
    return tensor(first.features[0][:12, :16]).permute(2, 0, 1)[None]


@pytest.fixture(scope="module")
def rpn_outputs(first):
    """On the image's own anchors: their places on the canvas, boxes, logits and deltas."""
    anchors, valid = image_anchors(MODEL.config, first)
    logits = first.objectness_logits[:, 1:] - first.objectness_logits[:, :1]
    return np.flatnonzero(valid), *(tensor(x[valid]) for x in (anchors, logits, first.deltas))


def test_features(classifier, peer, features):
    pixels = peer.transform.normalize(tensor(PIXELS).permute(2, 0, 1) / 255)[None]
    for network in (classifier.features[:-1], peer.backbone):
        assert_trees_close(features.numpy(), network(pixels).numpy(), 1e-4)


def test_rpn_outputs(peer, features, rpn_outputs):
    flatten_levels = torchvision.models.detection.rpn.concat_box_prediction_layers
    expected = flatten_levels(*peer.rpn.head([features]))
    assert_trees_close(rpn_outputs[2:], expected, 1e-4)


def test_proposals(peer, first, rpn_outputs):
    _, anchors, logits, deltas = rpn_outputs
    decoded = peer.rpn.box_coder.decode(deltas, [anchors]).view(1, -1, 4)
    [expected], _ = peer.rpn.filter_proposals(decoded, logits, [SIZE], [len(anchors)])
    boxes, _, valid = propose(MODEL.config, first, candidates=6000, count=300)
    assert len(expected) == 300
    assert_allclose(boxes[valid], expected, atol=1e-3)


def test_pooled_features_head_outputs_and_detections(classifier, peer, params, first, features):
    proposals = propose(MODEL.config, first, candidates=6000, count=300)
    heads, rois = peer.roi_heads, [tensor(proposals.boxes)]
    pooled = heads.box_roi_pool({"0": features}, rois, [SIZE])
    ours = jrcnn.ops.roi_pool(first.features[0], proposals.boxes, extent=(12, 16))
    assert_array_equal(ours, pooled.permute(0, 2, 3, 1))

    second = alone(partial(run_second_stage, MODEL, params), first, proposals.boxes)
    outputs = tensor(second.class_logits), tensor(second.deltas).flatten(1)
    for hidden in (heads.box_head(pooled), classifier.classifier[:-1](pooled.flatten(1))):
        assert_trees_close(outputs, heads.box_predictor(hidden), 1e-4)

    [boxes], [scores], [labels] = heads.postprocess_detections(*outputs, rois, [SIZE])
    found, _ = select_detections(CONFIG.model, Selection(0.05), proposals, second, first.size)
    assert len(labels) > 20
    assert_array_equal(found.labels[found.valid], labels - 1)
    assert_allclose(found.scores[found.valid], scores, atol=1e-6)
    assert_allclose(found.boxes[found.valid], boxes, atol=1e-3)


def replay(drawn):
    """A torchvision sampler that takes the candidates jrcnn drew, under torchvision's labels."""

    def sampler(labels):
        chosen = torch.zeros(len(labels[0]), dtype=bool)
        chosen[tensor(drawn).long()] = True
        return [chosen & (labels[0] >= 1)], [chosen & (labels[0] == 0)]

    return sampler


def test_losses(peer, params, first, features, rpn_outputs, monkeypatch):
    ours = alone(partial(jax.jit(partial(image_losses, MODEL, LOSS)), params), first, TRUTH, KEY)
    rpn_key, head_key, _ = jax.random.split(KEY, 3)
    targets = [{"boxes": tensor(BOXES), "labels": tensor(TRUTH.labels + 1)}]

    places, anchors, logits, deltas = rpn_outputs
    drawn = rpn_targets(rpn_key, image_anchors(MODEL.config, first), first.size, TRUTH, LOSS)
    monkeypatch.setattr(peer.rpn, "fg_bg_sampler", replay(np.searchsorted(places, drawn.indices)))
    labels, matched = peer.rpn.assign_targets_to_anchors([anchors], targets)
    assert int((labels[0] == 1).sum()) == int(drawn.labels.sum())
    encoded = peer.rpn.box_coder.encode(matched, [anchors])
    rpn_losses = peer.rpn.compute_loss(logits, deltas, labels, encoded)

    proposals = propose(MODEL.config, first, candidates=12000, count=2000)
    drawn = head_targets(head_key, [Boxes(proposals.boxes, proposals.valid)], TRUTH, LOSS)
    places = np.flatnonzero(np.concatenate([proposals.valid, TRUTH.valid]))
    heads = peer.roi_heads
    monkeypatch.setattr(heads, "fg_bg_sampler", replay(np.searchsorted(places, drawn.indices)))
    monkeypatch.setattr(heads, "training", True)
    _, head_losses = heads(
        {"0": features}, [tensor(proposals.boxes[proposals.valid])], [SIZE], targets
    )
    assert_allclose(ours, [*rpn_losses, *head_losses.values()], rtol=1e-4)
