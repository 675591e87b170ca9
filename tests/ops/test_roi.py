from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jrcnn import ops
from tests.ops import reference
from tests.ops.strategies import boxes, eager_and_jitted

SHAPE = (2, 4)
OPERATORS = [ops.roi_pool, ops.roi_align]
seeds = st.integers(0, 2**16)
# In quarter cells: halves to round, reversed and empty boxes, and some far larger than the map.
rois = boxes(4, low=-16, high=50, min_side=-4, max_side=50) | boxes(
    4, low=-80, high=0, min_side=40, max_side=300
)


@cache
def with_gradient(operator, **options):
    def run(features, boxes, cotangent, extent=None):
        pool = partial(operator, boxes=boxes, spatial_scale=0.25, extent=extent, **options)
        out, backward = jax.vjp(pool, features)
        return out, backward(cotangent)[0], pool(features)

    return run


def inputs(seed, count=4, shape=SHAPE, size=(9, 12)):
    rng = np.random.default_rng(seed)
    features = rng.integers(-3, 3, (*size, 2)).astype(np.float32)  # full of tied maxima
    return features, rng.integers(-3, 4, (count, *shape, 2)).astype(np.float32)


def check(found, expected):
    for a, b in zip(found, (*expected, expected[0]), strict=True):
        assert_allclose(a, b, atol=1e-4)


@given(seeds, rois)
def test_roi_pool_matches_the_reference(seed, boxes):
    features, cotangent = inputs(seed)
    run = with_gradient(ops.roi_pool, output_size=SHAPE)
    found = eager_and_jitted(run, features, boxes, cotangent)
    check(found, reference.roi_pool(features, boxes, SHAPE, 0.25, cotangent))


def test_roi_pool_takes_bin_edges_in_float32():
    width = np.arange(1, 260, dtype=np.float32)
    boxes = np.stack([0 * width, 0 * width, 4 * width, 0 * width], 1)
    features = np.stack([np.arange(264.0), -np.arange(264.0)], -1)[None].astype(np.float32)
    cotangent = np.ones((len(boxes), 1, 7, 2), np.float32)
    found = jax.jit(with_gradient(ops.roi_pool, output_size=(1, 7)))(features, boxes, cotangent)
    check(found, reference.roi_pool(features, boxes, (1, 7), 0.25, cotangent))


@pytest.mark.parametrize("side", [1, 3])
def test_roi_pool_with_bins_that_outgrow_the_table_and_many_channels(side):
    rng = np.random.default_rng(0)
    features = rng.integers(40, size=(11, 10, 128)).astype(np.float32)
    boxes = np.array([[0, 0, 900, 900], [-300, 4, 500, 30], [3, 3, 30, 20]], np.float32)
    cotangent = rng.integers(-3, 4, (3, 5, side, 128)).astype(np.float32)
    found = jax.jit(with_gradient(ops.roi_pool, output_size=(5, side)))(features, boxes, cotangent)
    check(found, reference.roi_pool(features, boxes, (5, side), 0.25, cotangent))


@given(seeds, rois, st.sampled_from([(2, True), (2, False), (1, True)]))
def test_roi_align_matches_the_reference(seed, boxes, options):
    features, cotangent = inputs(seed)
    ratio, aligned = options
    run = with_gradient(ops.roi_align, output_size=SHAPE, sampling_ratio=ratio, aligned=aligned)
    found = eager_and_jitted(run, features, boxes, cotangent)
    check(found, reference.roi_align(features, boxes, SHAPE, 0.25, ratio, aligned, cotangent))


@pytest.mark.parametrize("operator", OPERATORS)
@given(seed=seeds, boxes=rois)
def test_cells_past_the_extent_are_never_read(operator, seed, boxes):
    features, cotangent = inputs(seed)
    run = jax.jit(with_gradient(operator, output_size=SHAPE))
    padding = ((0, 4), (0, 1), (0, 0))
    out, gradient, _ = run(features, boxes, cotangent)
    found = run(np.pad(features, padding, constant_values=np.nan), boxes, cotangent, (9, 12))
    check(found, (out, np.pad(gradient, padding)))


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("junk", [np.nan, np.inf, -1e30, 1e30])
def test_padded_boxes_leave_the_gradient_alone(operator, junk):
    features, cotangent = inputs(0)
    boxes = np.array([[3, 3, 30, 20]] * 4, np.float32)
    cotangent[2:] = 0
    run = with_gradient(operator, output_size=SHAPE)
    expected = eager_and_jitted(run, features, boxes, cotangent)[1]
    boxes[2], boxes[3, 2:] = junk, junk
    assert_array_equal(eager_and_jitted(run, features, boxes, cotangent)[1], expected)


@pytest.mark.parametrize("operator", OPERATORS)
def test_no_boxes(operator):
    features, cotangent = inputs(0, count=0)
    run = with_gradient(operator, output_size=SHAPE)
    out, gradient, _ = eager_and_jitted(run, features, np.zeros((0, 4)), cotangent)
    assert out.shape == (0, *SHAPE, 2)
    assert not gradient.any()


@pytest.mark.parametrize("operator", OPERATORS)
def test_under_vmap_and_in_bfloat16(operator):
    (a, cotangent), (b, _) = inputs(0), inputs(1)
    boxes = np.array([[[3, 3, 30, 20]] * 4, [[-90, 1, 200, 33]] * 4], np.float32)
    run = jax.jit(with_gradient(operator, output_size=SHAPE))
    batched = jax.vmap(run, (0, 0, None))(np.stack([a, b]), boxes, cotangent)
    for i, features in enumerate((a, b)):
        check([x[i] for x in batched], run(features, boxes[i], cotangent)[:2])
    low = run(jnp.asarray(a, jnp.bfloat16), boxes[0], jnp.asarray(cotangent, jnp.bfloat16))
    for rounded, exact in zip(low, batched, strict=True):
        assert rounded.dtype == jnp.bfloat16
        assert_allclose(np.float32(rounded), exact[0], rtol=1e-2, atol=1e-2)


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="vmap"):
        ops.roi_pool(np.ones((1, 4, 4, 2)), np.ones((3, 4)))
    with pytest.raises(ValueError, match="sampling_ratio"):
        ops.roi_align(np.ones((4, 4, 2)), np.ones((3, 4)), sampling_ratio=0)


@given(seeds, rois)
def test_each_box_is_aligned_in_the_pyramid_level_of_its_size(seed, boxes):
    strides, extents = (1, 2, 4), [(30, 40), (14, 22), (9, 11)]
    levels = [inputs(seed + i, size=(36 >> i, 48 >> i))[0] for i in range(3)]
    sides = np.sqrt(np.maximum(boxes[:, 2:] - boxes[:, :2], 0).prod(1))
    chosen = np.clip(np.floor(np.log2(np.maximum(sides, 1) / 14) + 1e-6), 0, 2).astype(int)
    with jax.disable_jit(False):
        found = ops.pyramid_roi_align(levels, boxes, SHAPE, strides, extents=np.array(extents))
        each = [
            ops.roi_align(x[:height, :width], boxes, SHAPE, 1 / stride)
            for x, stride, (height, width) in zip(levels, strides, extents, strict=True)
        ]
    assert_allclose(found, np.array(each)[chosen, np.arange(len(boxes))], atol=1e-4)
