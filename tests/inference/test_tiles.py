import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jrcnn import DetailedPrediction
from jrcnn.evaluation.overlap import areas
from jrcnn.inference.batching import View
from jrcnn.inference.tiles import Tiling, merged


@given(st.integers(1, 900), st.integers(32, 300), st.sampled_from([0, 0.2, 0.75]))
def test_tiles_cover_the_photo_and_overlap_as_asked(width, side, overlap):
    *tiles, whole = Tiling(side, overlap).windows(width, 20)
    assert whole == (0, 0, width, 20) and bool(tiles) == (width > side)
    if tiles:
        starts, _, ends, _ = np.transpose(tiles)
        assert (starts[0], ends[-1]) == (0, width) and (ends - starts == side).all()
        assert (ends[:-1] - starts[1:] >= max(overlap * side - 1, 0)).all()


def perfect_detector(objects, window, smallest):
    """Finds whatever part of each object is in the window, unless that is too small."""
    origin = np.array(window)[[0, 1, 0, 1]]
    boxes = np.clip(objects, origin, np.array(window)[[2, 3, 2, 3]]) - origin
    seen = np.flatnonzero(areas(boxes) > smallest)
    scores = np.random.default_rng(window).uniform(0.6, 1, len(seen))
    extras = np.ones((len(seen), 1)), seen[:, None], np.zeros((0, 4))
    return DetailedPrediction(
        np.float32(boxes[seen]), scores, 0 * seen, ("a",) * len(seen), *extras
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_object_is_found_once_and_whole(seed):
    cells = np.indices((12, 5)).reshape(2, -1).T * 80.0
    corners = cells + np.random.default_rng(seed).uniform(0, 40, cells.shape)
    objects = np.vstack([np.hstack([corners, corners + 30]), [[100, 420, 800, 690]]])
    windows = Tiling(200, 0.2).windows(1000, 700)
    views = [View(None, window, window == windows[-1]) for window in windows]
    found = [(v, perfect_detector(objects, v.window, 5000 if v.is_whole else 20)) for v in views]
    [result] = merged(found, 0.3, class_agnostic=False)
    assert sorted(result.features[:, 0]) == list(range(len(objects)))
    np.testing.assert_allclose(result.boxes, objects[result.features[:, 0]], atol=1e-3)
