from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jrcnn
from jrcnn.model.detections import Selection, detect, select_detections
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
