import tarfile
from collections import Counter
from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jrcnn.data.batches import BatchLoader
from jrcnn.data.inspection import inspect
from jrcnn.data.order import TrainingOrder, single_pass
from jrcnn.data.prefetch import THREADS, prefetch
from jrcnn.data.resizing import Resize
from tests.helpers import read_records, record

PAPER = Resize(600, 1000)


def test_the_papers_sizes():
    sizes = [PAPER.size(size) for size in [(375, 500), (500, 333), (200, 500), (1, 9000)]]
    assert sizes == [(600, 800), (901, 600), (400, 1000), (1, 1000)]


@given(st.tuples(*[st.integers(1, 5000)] * 2), st.integers(32, 900), st.integers(0, 900))
def test_every_photo_fits_its_canvas(original, short_side, extra):
    resize = Resize(short_side, short_side + extra)
    size = resize.size(original)
    assert (np.array(size) <= resize.canvas(size)).all()


def test_voc_needs_few_canvases_and_little_padding(shared, tmp_path):
    with tarfile.open(shared / "scoring/voc2007-test.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    sizes = [PAPER.size(r.size) for r in read_records(str(tmp_path / "voc2007-test"), "test")]
    canvases = [PAPER.canvas(size) for size in sizes]
    assert len(set(canvases)) <= 7
    assert np.prod(sizes, 1).sum() > 0.9 * np.prod(canvases, 1).sum()


def test_a_shrunk_photo_keeps_its_canvas_and_its_boxes_shrink_with_it():
    image = np.zeros((30, 50, 3), np.uint8)
    image[5:20, 4:14] = 255
    records = inspect([record([[4, 5, 14, 20]], "a", image=image)])
    images, sizes, truth = BatchLoader(records, ("a",), Resize(60, 100)).load([0], shrinks=[0.5])
    assert (images.shape, sizes.tolist()) == ((1, 64, 112, 3), [[30, 50]])
    assert (images[0, :30, :50] == image).all() and truth.boxes.tolist() == [[[4, 5, 14, 20]]]
    shrinks = [TrainingOrder([0], 4, seed=0).shrinks(step, 0.6) for step in range(50)]
    assert 0.6 <= np.min(shrinks) < 0.62 and 0.98 < np.max(shrinks) <= 1


@pytest.mark.parametrize("flip", [False, True])
def test_boxes_stay_on_their_objects(flip):
    image = np.zeros((30, 37, 3), np.uint8)
    image[5:20, 4:14] = 255
    boxes = [[4, 5, 14, 20], [20, 5, 30, 20], [7, 7, 8, 8], [40, 0, 50, 9], [30, 0, 50, 9]]
    records = [
        record(boxes, "ababb", [0, 1, 0, 0, 0], image),
        record([], [], image=image, id="bare"),
    ]
    loader = BatchLoader(inspect(records), ("a", "b"), Resize(60, 100))
    images, sizes, truth = loader.load([0, 1], [flip, False])

    assert images.shape == (2, 64, 80, 3) and sizes.tolist() == [[60, 74]] * 2
    assert truth.valid.tolist() == [[True, False, False, False, True], [False] * 5]
    assert truth.labels[0].tolist() == [0, 1, 0, 1, 1]
    rows, columns = np.nonzero(images[0, ..., 0] > 127)
    assert truth.boxes[0, 0].tolist() == [
        columns.min(),
        rows.min(),
        columns.max() + 1,
        rows.max() + 1,
    ]
    assert truth.boxes[0, 4].tolist() == ([0, 0, 14, 18] if flip else [60, 0, 74, 18])


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.integers(1, 9), st.integers(0, 99))
def test_training_order(canvases, batch_size, seed):
    order = TrainingOrder(canvases, batch_size, seed)
    batches = [order.indices(step) for step in range(len(canvases))]  # `batch_size` epochs
    assert all(len(b) == batch_size and len({canvases[i] for i in b}) == 1 for b in batches)
    assert Counter(i for b in batches for i in b) == dict.fromkeys(range(len(canvases)), batch_size)
    assert TrainingOrder(canvases, batch_size, seed).indices(len(canvases) - 1) == batches[-1]
    assert sorted(i for b in single_pass(canvases, batch_size) for i in b) == [
        *range(len(canvases))
    ]


def test_order_and_flips_change_with_the_seed_and_the_epoch():
    a, b = (TrainingOrder([0] * 50, 50, seed) for seed in (0, 1))
    assert len({tuple(order.indices(step)) for order in (a, b) for step in (0, 1)}) == 4
    assert len({tuple(order.flips(step)) for order in (a, b) for step in (0, 1)}) == 4
    assert 0.45 < np.mean([a.flips(step) for step in range(40)]) < 0.55


def test_prefetch_keeps_order_and_stays_a_bounded_way_ahead():
    far_enough = Event()

    def numbers():
        for i in range(1000):
            if i == THREADS:
                far_enough.set()
            yield i

    items = numbers()
    loaded = prefetch(lambda i: far_enough.wait(60) and -i, items)
    assert [next(loaded) for _ in range(3)] == [0, -1, -2]
    assert next(items) == 3 + THREADS
