from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jrcnn
from jrcnn import ops
from jrcnn.model.losses import draw_targets, score_targets, stage_losses
from jrcnn.model.targets import Targets, head_targets, rpn_targets
from jrcnn.padded import Boxes, FirstStage, SecondStage
from tests.helpers import DEMO, assert_trees_close, random_batch, tiny_model, tiny_params

KEY = jax.random.key(0)
PAPER = jrcnn.LossConfig()


@pytest.fixture(scope="module")
def loss_and_gradient():
    model = tiny_model()
    loss = partial(jrcnn.loss, model, replace(DEMO.train.loss, dropout=0.5))
    return partial(jax.jit(jax.value_and_grad(loss, has_aux=True)), tiny_params(model))


def test_padding_changes_no_loss_and_no_gradient(loss_and_gradient):
    batch = random_batch([(48, 50), (41, 64)], (48, 64), [2, 1])
    images, truth = batch.images.copy(), batch.truth
    images[0, :, 50:], images[1, 41:] = 255, 0
    junk = truth._replace(
        boxes=np.where(truth.valid[..., None], truth.boxes, np.nan).astype(np.float32),
        labels=np.where(truth.valid, truth.labels, 10**6),
    )
    clean = loss_and_gradient(batch, KEY)
    assert_trees_close(loss_and_gradient(batch._replace(images=images, truth=junk), KEY), clean, 0)
    assert all(np.any(x) for x in jax.tree.leaves(clean))


def test_images_with_no_objects_train_the_classifiers_only(loss_and_gradient):
    (_, losses), gradient = loss_and_gradient(random_batch([(48, 64)] * 2, (48, 64), [0, 0]), KEY)
    assert losses.rpn_objectness > 0 and losses.head_class > 0
    assert losses.rpn_box == losses.head_box == 0
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(gradient))
    assert not np.any(gradient["rpn"]["deltas"]["kernel"])  # nor any through the proposals


def test_stage_losses_by_hand():
    logits = np.log(np.array([[0.25, 0.75], [0.5, 0.5], [0.9, 0.1]], np.float32))
    deltas = np.array([[0.5, -3, 0, 0], [9] * 4, [9] * 4], np.float32)
    targets = Targets(None, None, np.array([1, 0, 0]), np.zeros((3, 4)), np.array([1, 1, 0], bool))
    expected = -np.log(0.75 * 0.5) / 2, (0.125 + 2.5) / 2
    assert_allclose(stage_losses(logits, deltas, targets, beta=1.0), expected, rtol=1e-6)


def test_rpn_targets_follow_the_paper():
    anchors = ops.anchor_grid((37, 50), stride=16, sizes=(128, 256, 512), ratios=(0.5, 1, 2))
    anchors = Boxes(anchors.reshape(-1, 4), np.ones(16650, bool))
    boxes = np.array([[100, 100, 350, 360], [600, 300, 700, 330]], np.float32)
    truth = jrcnn.GroundTruth(boxes, np.array([7, 3]), np.ones(2, bool))
    run = jax.jit(rpn_targets, static_argnums=4)
    targets = jax.device_get(run(KEY, anchors, np.array([600, 800]), truth, PAPER))

    iou, positive = np.asarray(ops.box_iou(targets.boxes, boxes)), targets.labels == 1
    assert targets.valid.sum() == 256 and set(targets.labels) == {0, 1}
    assert ops.boxes_inside(targets.boxes, (600, 800)).all()
    assert (iou[~positive] < 0.3).all()
    assert 0 < iou[positive, 1].max() < 0.3  # the thin box still has its best anchors
    decoded = ops.decode_boxes(targets.deltas[positive], targets.boxes[positive])
    assert_allclose(decoded, boxes[iou[positive].argmax(1)], atol=1e-2)

    all_anchors = run(
        KEY, anchors, np.array([600, 800]), truth, replace(PAPER, allowed_border=None)
    )
    assert not ops.boxes_inside(all_anchors.boxes, (600, 800)).all()


def test_head_targets_include_the_true_boxes_and_scale_their_deltas():
    proposals = Boxes(np.array([[0, 0, 10, 20], [50, 50, 60, 60]], np.float32), np.ones(2, bool))
    truth = jrcnn.GroundTruth(
        np.array([[1, 0, 11, 20]], np.float32), np.array([4]), np.ones(1, bool)
    )
    targets = jax.device_get(
        jax.jit(head_targets, static_argnums=3)(KEY, [proposals], truth, PAPER)
    )
    order = np.argsort(targets.indices[targets.valid])
    assert targets.labels[order].tolist() == [5, 0, 5]
    assert_allclose(targets.deltas[order], [[1, 0, 0, 0], [0] * 4, [0] * 4], atol=1e-6)


def test_positive_anchors_can_be_offered_to_the_head():
    model = jrcnn.ModelConfig(anchor_sizes=(32,), anchor_ratios=(1,))
    far_away = np.full((16, 4), -9, np.float32)  # so no proposal is left
    first = FirstStage((np.zeros((4, 4, 1)),), np.zeros((16, 2)), far_away, np.array([64, 64]))
    truth = jrcnn.GroundTruth(np.float32([[9, 8, 41, 40]]), np.array([2]), np.ones(1, bool))
    for offered, expected in ((False, []), (True, [[8, 8, 40, 40]])):
        config = replace(PAPER, anchors_as_rois=offered)
        rois = jax.jit(partial(draw_targets, model, config))(first, truth, KEY)[1]
        assert sorted(rois.boxes[rois.valid].tolist()) == [*expected, [9, 8, 41, 40]]
        assert set(rois.labels[rois.valid].tolist()) == {3}


def test_the_unscaled_box_loss_by_hand():
    rois = Targets(None, None, np.array([1, 1, 0, 0]), np.zeros((4, 4)), np.ones(4, bool))
    deltas = np.zeros((4, 2, 4), np.float32)
    deltas[:, 1], deltas[1, 1] = [5, 0, 10, 0], 0  # unscaled, the first is off by 0.5 and by 2
    second, config = (
        SecondStage(np.zeros((4, 2)), deltas, None),
        replace(PAPER, unscaled_box_loss=True),
    )
    losses = score_targets(config, second.class_logits, deltas[:, 0], rois, second, rois)
    assert losses.head_box == pytest.approx(10 * (0.125 + 1.5) / 2)
