from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jrcnn import ops
from tests.ops.strategies import eager_and_jitted

paper_anchors = partial(ops.anchor_grid, stride=16, sizes=(128, 256, 512), ratios=(0.5, 1, 2))


@pytest.mark.parametrize(
    ("size", "grid", "count", "inside"),
    [((600, 800), (37, 50), 16650, 5834), ((800, 800), (50, 50), 22500, 8940)],
)
def test_the_reference_recipes_counts(size, grid, count, inside):
    anchors = eager_and_jitted(partial(paper_anchors, grid)).reshape(-1, 4)
    assert len(anchors) == count
    assert ops.boxes_inside(anchors, size).sum() == inside


def test_cell_5_8_is_centred_at_88_136():
    cell = np.asarray(paper_anchors((37, 50)))[8, 5]
    assert_allclose((cell[:, :2] + cell[:, 2:]) / 2, [(88, 136)] * 9, atol=1e-4)


@given(st.integers(1, 64), st.tuples(*[st.floats(1, 600)] * 2), st.tuples(*[st.floats(0.1, 9)] * 3))
def test_anchors_match_the_reference(stride, sizes, ratios):
    with jax.disable_jit():
        anchors = np.asarray(ops.anchor_grid((2, 3), stride=stride, sizes=sizes, ratios=ratios))
    for row, column, r, s in np.ndindex(2, 3, 3, 2):
        x, y = (column + 0.5) * stride, (row + 0.5) * stride
        w = (sizes[s] ** 2 / ratios[r]) ** 0.5
        expected = [x - w / 2, y - w * ratios[r] / 2, x + w / 2, y + w * ratios[r] / 2]
        assert_allclose(anchors[row, column, 2 * r + s], expected, atol=1e-3)
