from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jrcnn
from jrcnn.evaluation.overlap import ious
from jrcnn.model.detections import VOTES_AT_ONCE, Selection, class_boxes, detect, select_detections
from jrcnn.padded import Proposals, SecondStage
from tests.helpers import random_batch, tiny_model, tiny_params


@pytest.mark.parametrize("operator", ["pool", "align"])
def test_detections_do_not_depend_on_the_canvas_or_batch_mates(operator):
    model = tiny_model(roi_operator=operator)
    infer = jax.jit(partial(detect, model, tiny_params(model)))
    images, sizes, _ = random_batch([(64, 70), (45, 59), (3, 80)], (64, 80), [0, 0, 0])
    together = infer(images, sizes)  # with noise where the padding is
    alone = infer(images[1:2, :45, :59], sizes[1:2])

    assert alone.valid.sum() >= 10
    assert_array_equal(together.valid[1], alone.valid[0])
    assert_array_equal(together.labels[1], alone.labels[0])
    assert_allclose(together.scores[1], alone.scores[0], atol=1e-5)
    assert_allclose(together.boxes[1], alone.boxes[0], atol=1e-2)
    assert (np.asarray(alone.boxes) <= [59, 45, 59, 45]).all()
    assert not together.valid[2].any()  # thinner than one cell


def select(selection=None, **settings):
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 50, 50], [np.nan] * 4], np.float32)
    probabilities = np.array(
        [[0.1, 0.6, 0.3], [0.1, 0.5, 0.4], [0.76, 0.2, 0.04], [0.01, 0.9, 0.09]]
    )
    deltas = np.zeros((4, 3, 4), np.float32)
    deltas[1, 2, 0] = 1  # a tenth of the width
    found, rois = select_detections(
        jrcnn.ModelConfig(max_detections=4, **settings),
        selection or Selection(0.05),
        Proposals(boxes, np.log([1, 9, 1 / 9, np.nan]), np.arange(4) < 3),
        SecondStage(np.log(probabilities), deltas, None),
        np.array([30, 40]),
    )
    return found, rois[found.valid].tolist()


def test_selection_thresholds_suppresses_by_class_and_drops_the_background():
    found, rois = select()
    assert found.valid.tolist() == [True, True, True, False]
    assert (found.labels.tolist(), rois) == ([0, 1, 0, 0], [0, 1, 2])
    assert_allclose(found.scores, [0.6, 0.4, 0.2, 0], atol=1e-6)
    assert_allclose(
        found.boxes, [[0, 0, 10, 10], [2, 0, 12, 10], [20, 20, 40, 30], [0] * 4], atol=1e-5
    )


@pytest.mark.parametrize(
    ("selection", "scores"),
    [
        (Selection(0.3), [0.6, 0.4, 0, 0]),
        (Selection(0.01), [0.6, 0.4, 0.2, 0.04]),
        (Selection(0.05, class_agnostic=True), [0.6, 0.2, 0, 0]),
        # A class that is not wanted suppresses nothing.
        (Selection(0.05, np.array([False, True]), class_agnostic=True), [0.4, 0, 0, 0]),
    ],
)
def test_what_is_wanted_is_selected(selection, scores):
    assert_allclose(select(selection)[0].scores, scores, atol=1e-6)


def test_scoring_with_objectness_comes_before_the_threshold_and_nms():
    found, rois = select(score_with_objectness=True)
    assert rois == [1, 1]
    assert_allclose(found.scores, [0.9 * 0.5, 0.9 * 0.4, 0, 0], atol=1e-6)


@pytest.mark.parametrize("threshold", [0.05, 0.55])
def test_boxes_of_a_class_vote_by_score_whatever_the_threshold(threshold):
    found, _ = select(Selection(threshold), vote_iou=0.7)
    plain, _ = select(Selection(threshold))
    moved = np.zeros((4, 4))
    moved[0, ::2] = 0.5 / (0.6 + 0.5)  # the other class's two boxes overlap by only 2/3
    assert_allclose(found.boxes, plain.boxes + moved, atol=1e-5)
    assert_array_equal(found.scores, plain.scores)


def test_voting_matches_a_plain_loop():
    random, size = np.random.default_rng(0), np.array([60, 80])
    corners = random.uniform(0, 40, (150, 2))
    boxes = np.float32(np.hstack([corners, corners + random.uniform(10, 50, (150, 2))]))
    proposals = Proposals(boxes, np.zeros(150), random.random(150) < 0.9)
    second = SecondStage(random.normal(size=(150, 4)), random.normal(size=(150, 4, 4)), None)
    config = jrcnn.ModelConfig(vote_iou=0.5, nms_iou=0.6, max_detections=300)
    found, rois = jax.jit(partial(select_detections, config))(
        Selection(0.05), proposals, second, size
    )
    boxes, scores = map(np.asarray, class_boxes(config, proposals, second, size))
    assert VOTES_AT_ONCE < found.valid.sum() < 300
    for box, label, roi, valid in zip(
        *jax.device_get((found.boxes, found.labels, rois, found.valid)), strict=True
    ):
        near = proposals.valid & (ious(boxes[roi, label][None], boxes[:, label])[0] >= 0.5)
        mean = np.average(boxes[near, label], 0, scores[near, label]) if valid else 0
        assert_allclose(box, mean, atol=1e-3)
