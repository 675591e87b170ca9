from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jrcnn import ops
from jrcnn.ops import suppression
from tests.ops import reference
from tests.ops.strategies import JUNK, boxes, dense, eager_and_jitted, masks, pad_with

THRESHOLDS = [0.0, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
tied_scores = dense(
    np.float32, 24, st.sampled_from([0.0, -0.0, 0.5, 1, -2, np.inf, -np.inf, np.nan])
)


@cache
def suppressor(max_output, max_candidates=None):
    return lambda boxes, scores, threshold, valid=None, labels=None: ops.nms(
        boxes, scores, threshold, max_output, valid, labels=labels, max_candidates=max_candidates
    )


def check(kept, expected):
    indices, valid = kept
    expected = expected[: len(indices)]
    padding = len(indices) - len(expected)
    assert indices.tolist() == expected + [0] * padding
    assert valid.tolist() == [True] * len(expected) + [False] * padding


@given(
    boxes(24, high=6),
    tied_scores,
    st.sampled_from(THRESHOLDS),
    masks(24),
    st.none() | dense(np.int32, 24, st.integers(0, 2)),
    st.sampled_from([(5, None), (30, None), (30, 10)]),
    JUNK,
)
def test_equals_greedy_nms(boxes, scores, threshold, valid, labels, limits, junk):
    padded = pad_with(junk, boxes, valid), pad_with(junk, scores, valid)
    kept = eager_and_jitted(suppressor(*limits), *padded, threshold, valid, labels)
    check(kept, reference.nms(boxes, scores, threshold, valid, labels, limits[1]))


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_many_tiles_of_clustered_boxes_with_tied_scores(threshold):
    rng = np.random.default_rng(0)
    corner = rng.integers(0, 200, (12, 2))[rng.integers(12, size=700)] + rng.integers(
        0, 9, (700, 2)
    )
    boxes = np.concatenate([corner, corner + rng.integers(20, 30, (700, 2))], 1).astype(np.float32)
    scores = rng.integers(0, 50, 700).astype(np.float32)
    expected = reference.nms(boxes, scores, threshold)
    for max_output in (40, 700):
        check(ops.nms(boxes, scores, iou_threshold=threshold, max_output=max_output), expected)


def test_the_accelerators_tile_size_gives_the_same_result(monkeypatch):
    rng = np.random.default_rng(0)
    corner = rng.uniform(0, 500, (5000, 2))
    inputs = np.float32(np.concatenate([corner, corner + 25], 1)), rng.random(5000), 0.6, 3000
    expected = ops.nms(*inputs)
    monkeypatch.setattr(suppression, "CPU_TILE", suppression.ACCELERATOR_TILE)
    check(ops.nms.__wrapped__(*inputs), expected.indices[expected.valid].tolist())


def test_a_chain_of_suppressions_across_tiles():
    # Each box suppresses only the next, so every second one survives.
    x = np.arange(700, dtype=np.float32) * 6
    boxes = np.stack([x, 0 * x, x + 10, 0 * x + 10], 1)
    check(eager_and_jitted(suppressor(700), boxes, -x, 0.2), list(range(0, 700, 2)))


def test_no_boxes():
    check(eager_and_jitted(suppressor(3), np.zeros((0, 4)), np.zeros(0), 0.5), [])


def test_under_vmap_and_grad():
    rng = np.random.default_rng(1)
    corner = rng.integers(0, 40, (3, 300, 2))
    boxes = np.concatenate([corner, corner + 12], -1).astype(np.float32)
    scores, valid = rng.random((3, 300), np.float32), rng.random((3, 300)) < [[1], [0.1], [0]]
    batched = jax.vmap(suppressor(50), (0, 0, None, 0))(boxes, scores, 0.3, valid)
    for i in range(3):
        check([x[i] for x in batched], reference.nms(boxes[i], scores[i], 0.3, valid[i]))

    def kept_score(scores):
        indices, valid = suppressor(50)(boxes[0], scores, 0.3)
        return scores[indices].sum(where=valid)

    gradient = jax.grad(kept_score)(scores[0])
    assert np.flatnonzero(gradient).tolist() == sorted(reference.nms(boxes[0], scores[0], 0.3)[:50])
