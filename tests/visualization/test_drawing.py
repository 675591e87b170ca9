import numpy as np
import pytest
from PIL import Image

import jrcnn
from jrcnn.visualization import fonts
from jrcnn.visualization.drawing import draw_detections


def drawn(side, name="a\nb"):
    boxes = np.float32([[10, 30, 40, 60], [60, 70, 90, 95]]) * side / 100
    found = jrcnn.Prediction(boxes, np.array([0.9, 0.2]), np.array([0, 1]), (name, "c"))
    photo = Image.new("RGB", (side, side))
    picture = np.asarray(draw_detections(photo, found)).any(-1)
    assert not np.any(photo)
    return picture


@pytest.mark.parametrize("side", [20, 400, 3000])
def test_only_confident_boxes_are_drawn_and_their_labels_can_be_read(side):
    picture = drawn(side)
    at = len(picture) / 100
    assert picture[round(45 * at), round(10 * at)] and picture[round(45 * at), round(40 * at)]
    assert not (picture[round(45 * at), round(25 * at)] or picture[round(62 * at) :].any())
    label_rows = picture[: round(30 * at)].any(1).sum()
    assert max(11, 1.8 * at) <= label_rows <= 5 * at


@pytest.mark.parametrize("names", [("кот", "кит"), ("猫", "犬"), ("γάτα", "γάλα")])
def test_other_scripts_get_their_own_letters(names):
    if fonts._best_file(names[0]) is None:
        pytest.skip("no installed font has this script")
    assert (drawn(800, names[0]) != drawn(800, names[1])).any()
