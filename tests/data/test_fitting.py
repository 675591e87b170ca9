import numpy as np
import pytest
from numpy.testing import assert_allclose

from jrcnn import ops
from jrcnn.data import fitting


def boxes_of(low, high, count=300):
    rng = np.random.default_rng(0)
    sides = np.exp(
        rng.uniform(np.log(low), np.log(high), (count, 1)) + rng.normal(0, 0.15, (count, 2))
    )
    corners = rng.uniform(0, 200, (count, 2))
    return np.concatenate([corners, corners + sides], 1)


@pytest.mark.parametrize("levels", [{16: (16, 50)}, {8: (16,), 16: (50,)}])
def test_the_best_anchor_is_the_best_on_the_whole_grid(levels):
    boxes, ratios = boxes_of(4, 200), (0.5, 1, 2)
    grids = [
        ops.anchor_grid((512 // stride,) * 2, stride=stride, sizes=sizes, ratios=ratios)
        for stride, sizes in levels.items()
    ]
    expected = ops.box_iou(boxes, np.concatenate([grid.reshape(-1, 4) for grid in grids])).max(1)
    assert_allclose(
        fitting.best_anchor_iou(boxes, (16, 50), ratios, [*levels]), expected, atol=1e-5
    )


@pytest.mark.parametrize("strides", [(16,), (8, 16, 32, 64), (4, 8, 16, 32, 64)])
@pytest.mark.parametrize(("low", "high"), [(28, 40), (100, 100), (30, 600)])
def test_fitted_anchors_match_nearly_every_box(low, high, strides):
    boxes = boxes_of(low, high)
    sizes = fitting.fit_anchor_sizes(boxes, strides)
    assert (fitting.best_anchor_iou(boxes, sizes, (0.5, 1, 2), strides) >= 0.5).mean() > 0.9


def test_tiny_objects_keep_their_proposals():
    boxes = boxes_of(5, 9)
    assert fitting.fit_min_proposal_size(boxes) < (boxes[:, 2:] - boxes[:, :2]).min()
    assert fitting.fit_anchor_sizes(boxes, strides=(16,)) == (16, 23, 32)
    assert fitting.fit_min_proposal_size(boxes_of(100, 500)) == 16


def test_schedules():
    cases = [(4, 1), (100, 1), (5011, 20), (118_000, 80)]
    assert [fitting.fit_schedule(*case) for case in cases] == [200, 800, 48_440, 1_416_000]
