import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jrcnn import Prediction
from jrcnn.evaluation.scores import evaluate
from tests.helpers import record
from tests.ops.reference import iou

A, B = [0, 0, 10, 10], [20, 0, 30, 10]


def found(boxes, scores, labels):
    return Prediction(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(labels, int), ())


def plain_ap(records, predictions, label, name, metric):
    """One detection at a time, as the devkit describes it."""
    ranked = [
        (score, i, box)
        for i, p in enumerate(predictions)
        for box, score in zip(p.boxes[p.labels == label], p.scores[p.labels == label], strict=True)
    ]
    total = sum(
        n == name and not d for r in records for n, d in zip(r.names, r.difficult, strict=True)
    )
    taken, misses, curve = set(), 0, []
    for _, i, box in sorted(ranked, key=lambda item: -item[0]):
        r = records[i]
        overlaps = [iou(box, b) * (n == name) for b, n in zip(r.boxes, r.names, strict=True)]
        j = int(np.argmax(overlaps))
        if overlaps[j] > 0.5 and r.difficult[j]:
            continue
        if overlaps[j] > 0.5 and (i, j) not in taken:
            taken.add((i, j))
        else:
            misses += 1
        curve.append((len(taken) / total, len(taken) / (len(taken) + misses)))
    points = np.arange(0, 1.1, 0.1) if metric == "voc07" else np.arange(1, total + 1) / total
    return np.mean([max((p for r, p in curve if r >= point), default=0) for point in points])


@settings(max_examples=60)
@given(st.integers(0, 2**16), st.sampled_from(["voc07", "voc"]))
def test_equals_the_plain_scorer(seed, metric):
    rng = np.random.default_rng(seed)

    def boxes(count):
        corner = rng.integers(0, 4, (count, 2))
        return np.concatenate([corner, corner + rng.integers(4, 7, (count, 2))], 1).astype(float)

    records = [record(boxes(4), "abab", [0, 0, *rng.integers(2, size=2)]) for _ in range(5)]
    counts = rng.integers(9, size=5)
    predictions = [
        found(boxes(n), rng.integers(9, size=n), rng.integers(2, size=n)) for n in counts
    ]
    expected = {
        name: plain_ap(records, predictions, i, name, metric) for i, name in enumerate("ab")
    }
    assert evaluate(records, predictions, ("a", "b"), metric).per_class == pytest.approx(expected)


def test_by_hand():
    records = [
        record([A, B, B], ["cat", "cat", "cow"]),
        record([A], ["dog"], [True]),
        record([], []),
    ]
    half_of_b = [20, 0, 25, 10]  # IoU is exactly 0.5: a miss
    predictions = [
        found([A, half_of_b, B], [3, 2, 1], [0] * 3),
        found([A], [9], [1]),
        found([], [], []),
    ]
    scores = evaluate(records, predictions, ("Cat", "dog"), "voc")
    assert scores.per_class == pytest.approx({"Cat": (1 + 2 / 3) / 2, "cow": 0})
    assert scores.map == pytest.approx(5 / 12)
