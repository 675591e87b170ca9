from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jrcnn import ops

pytestmark = pytest.mark.peer
torch = pytest.importorskip("torch")
theirs = pytest.importorskip("torchvision.ops")


def random_boxes(rng, count, low=0, sides=(20, 300)):
    corner = rng.uniform(low, 700, (count, 2))
    return np.concatenate([corner, corner + rng.uniform(*sides, (count, 2))], 1).astype(np.float32)


@pytest.mark.parametrize("threshold", [0.0, 0.1, 0.3, 0.5, 0.7, 0.9])
def test_nms(threshold):
    rng = np.random.default_rng(0)
    boxes, scores = random_boxes(rng, 12000), rng.integers(5000, size=12000).astype(np.float32)
    indices, valid = ops.nms(boxes, scores, threshold, 2000)
    expected = theirs.nms(torch.tensor(boxes), torch.tensor(scores), threshold)
    assert_array_equal(indices[valid], expected[:2000])


def test_per_class_nms_and_iou():
    rng = np.random.default_rng(0)
    inputs = random_boxes(rng, 3000), np.float32(rng.permutation(3000)), rng.integers(20, size=3000)
    boxes, scores, labels = inputs
    indices, valid = ops.nms(boxes, scores, 0.3, 3000, labels=labels)
    assert_array_equal(indices[valid], theirs.batched_nms(*map(torch.tensor, inputs), 0.3))
    assert_allclose(
        ops.box_iou(boxes, boxes), theirs.box_iou(*[torch.tensor(boxes)] * 2), atol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roi_pool", {}),
        ("roi_align", {"sampling_ratio": 2, "aligned": True}),
        ("roi_align", {"sampling_ratio": 3, "aligned": False}),
    ],
)
def test_roi_operators_in_value_and_gradient(name, options):
    rng = np.random.default_rng(0)
    features = np.maximum(rng.standard_normal((37, 50, 128), np.float32) - 1, 0)  # zeros tie
    boxes = [random_boxes(rng, 300), random_boxes(rng, 50, -900, (0, 3000))]
    boxes = np.concatenate([*boxes, np.round(random_boxes(rng, 50, -99, (0, 99)) / 8) * 8])
    cotangent = rng.standard_normal((400, 7, 7, 128), np.float32)
    out, backward = jax.vjp(partial(getattr(ops, name), boxes=boxes, **options), features)

    tensor = torch.tensor(features, requires_grad=True)
    operator = partial(getattr(theirs, name), output_size=7, spatial_scale=1 / 16, **options)
    expected = operator(tensor.permute(2, 0, 1)[None], [torch.tensor(boxes)]).permute(0, 2, 3, 1)
    expected.backward(torch.tensor(cotangent))
    assert_allclose(out, expected.detach(), atol=0 if name == "roi_pool" else 1e-4)
    assert_allclose(backward(cotangent)[0], tensor.grad, atol=1e-4)
