import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from jrcnn import ops
from tests.ops import reference
from tests.ops.strategies import JUNK, boxes, eager_and_jitted, masks, pad_with

STDS = (0.1, 0.1, 0.2, 0.2)


def round_trip(a, b):
    deltas = ops.encode_boxes(a, b, stds=STDS)
    return deltas, ops.decode_boxes(deltas, b, stds=STDS)


def masked_gradients(a, b, valid):
    def total(a, b):
        parts = ops.box_iou(a, b), *round_trip(a, b)
        return sum(x.sum(where=valid[:, None]) for x in parts)

    return jax.grad(total, (0, 1))(a, b)


@given(boxes(6, step=0.25), boxes(5, step=0.25))
def test_iou_and_area_match_the_reference(a, b):
    assert_allclose(eager_and_jitted(ops.box_iou, a, b), reference.iou_matrix(a, b), atol=1e-6)
    areas = [max(x2 - x1, 0) * max(y2 - y1, 0) for x1, y1, x2, y2 in a]
    assert_array_equal(eager_and_jitted(ops.box_area, a), areas)


@pytest.mark.parametrize(("n", "m"), [(0, 3), (3, 0), (0, 0)])
def test_iou_of_no_boxes(n, m):
    assert eager_and_jitted(ops.box_iou, np.ones((n, 4)), np.ones((m, 4))).shape == (n, m)


def test_iou_is_float32_and_at_most_one():
    corner = np.random.default_rng(0).uniform(0, 500, (300, 2))
    a = np.concatenate([corner, corner * 1.37 + 3], 1)
    assert jax.jit(ops.box_iou)(a, a).max() == 1
    assert ops.box_iou(a.astype(np.float16), a.astype(np.int32)).dtype == np.float32


@given(boxes(6, min_side=1), boxes(6, min_side=1))
def test_encoding_matches_the_reference_and_decoding_undoes_it(a, b):
    deltas, decoded = eager_and_jitted(round_trip, a, b)
    expected = np.array([reference.encode(*pair) for pair in zip(a, b, strict=True)]) / STDS
    assert_allclose(deltas, expected, rtol=1e-5, atol=1e-5)
    assert_allclose(decoded, a, atol=1e-4)


def test_decoding_limits_growth():
    decoded = ops.decode_boxes(np.array([0, 0, 1e4, -1e4]), np.array([0, 0, 16, 16]))
    assert_allclose(decoded, [-492, 8, 508, 8], rtol=1e-5)


@settings(max_examples=8)
@given(boxes(6), boxes(6), masks(6), JUNK)
def test_gradients_are_finite_and_ignore_padding(a, b, valid, junk):
    with jax.disable_jit():
        clean = masked_gradients(a, b, valid)
        padded = masked_gradients(pad_with(junk, a, valid), b, valid)
    assert np.isfinite(clean).all()
    assert_array_equal(clean, padded)


@given(boxes(6, low=-5))
def test_clipping_and_inside_match_the_reference(a):
    clipped = eager_and_jitted(ops.clip_boxes, a, (9, 14))
    assert_array_equal(clipped, np.clip(a, 0, [14, 9, 14, 9]))
    inside = [x1 >= 0 and y1 >= 0 and x2 <= 14 and y2 <= 9 for x1, y1, x2, y2 in a]
    assert_array_equal(eager_and_jitted(ops.boxes_inside, a, (9, 14)), inside)


def test_a_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"\[\.\.\., 4\]"):
        ops.box_iou(np.ones((2, 5)), np.ones((2, 4)))


def test_ops_import_only_jax():
    code = "import sys, jrcnn.ops; sys.exit(bool({'flax', 'optax', 'PIL'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
