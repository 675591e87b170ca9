from functools import cache, partial
from unittest import mock

import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jrcnn import ops
from tests.ops import reference
from tests.ops.strategies import JUNK, boxes, eager_and_jitted, masks, pad_with

rpn_match = partial(ops.match, positive_iou=0.7, negative_iou=0.3, keep_best=True)


@cache
def matcher(keep_best):
    return lambda candidates, truth, high, low, valid, truth_valid: ops.match(
        candidates,
        truth,
        positive_iou=high,
        negative_iou=low,
        keep_best=keep_best,
        valid=valid,
        truth_valid=truth_valid,
    )


thresholds = st.sampled_from([(0.7, 0.3), (0.5, 0.5), (0.25, 0.125), (0.0, 0.0)])


@given(boxes(16, high=5), boxes(4, high=5), thresholds, st.booleans(), masks(16), masks(4), JUNK)
def test_matches_the_reference(candidates, truth, thresholds, keep_best, valid, truth_valid, junk):
    padded = pad_with(junk, candidates, valid), pad_with(junk, truth, truth_valid)
    found = eager_and_jitted(matcher(keep_best), *padded, *thresholds, valid, truth_valid)
    labels, matched = reference.match(candidates, truth, *thresholds, keep_best, valid, truth_valid)
    assert_array_equal(found.positive, labels == 1)
    assert_array_equal(found.negative, labels == 0)
    assert {i: found.indices[i] for i in matched} == matched


def test_with_nothing_to_touch_everything_is_negative():
    anchors = np.array([[0, 0, 10, 10], [5, 5, 15, 15]])
    for truth in (np.zeros((0, 4)), np.zeros((1, 4)), np.array([[50, 50, 60, 60]])):
        found = eager_and_jitted(rpn_match, anchors, truth)
        assert found.negative.all() and not found.positive.any()


def test_all_anchors_that_contain_a_small_box_tie_despite_rounding():
    anchors = ops.anchor_grid((60, 60), stride=16, sizes=[128], ratios=[0.5, 2])
    anchors = np.asarray(anchors).reshape(-1, 4)
    truth = np.array([[500.3, 505.1, 530.7, 520.9]], np.float32)
    contains = (anchors[:, :2] <= truth[:, :2]).all(1) & (anchors[:, 2:] >= truth[:, 2:]).all(1)
    assert contains.sum() > 20
    assert_array_equal(eager_and_jitted(rpn_match, anchors, truth).positive, contains)


@settings(max_examples=10)
@given(boxes(16, high=5), boxes(11, high=5), masks(11), JUNK)
def test_taking_true_boxes_a_few_at_a_time_changes_nothing(candidates, truth, truth_valid, junk):
    run = partial(
        rpn_match, candidates, pad_with(junk, truth, truth_valid), truth_valid=truth_valid
    )
    with mock.patch("jrcnn.ops.matching.TRUTH_PER_PASS", 3), jax.disable_jit():
        in_passes = run()
    assert_array_equal(in_passes, run())


def test_a_crowded_photo_needs_no_matrix_of_anchors_by_boxes():
    anchors, truth = np.zeros((4, 20_000, 4), "f"), np.zeros((4, 2000, 4), "f")
    compiled = jax.jit(jax.vmap(rpn_match)).lower(anchors, truth).compile()
    one_matrix = 20_000 * 2000 * 4
    assert compiled.memory_analysis().temp_size_in_bytes < one_matrix / 2
