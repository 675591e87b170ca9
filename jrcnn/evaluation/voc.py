"""PASCAL VOC average precision, as the devkit's Python scorers compute it."""

from collections.abc import Sequence

import numpy as np

from jrcnn.data.records import Prediction, Record
from jrcnn.evaluation.curves import average_precision
from jrcnn.evaluation.overlap import intersections

MIN_IOU = 0.5  # a hit is strictly above it
RECALL_POINTS = np.arange(0, 1.1, 0.1)  # not exact tenths, which would move an AP by up to 2e-4


def voc_aps(
    records: Sequence[Record],
    truths: Sequence[np.ndarray],
    predictions: Sequence[Prediction],
    eleven_point: bool,
) -> dict[int, float]:
    """The AP of each label with a box to find. `truths` holds the labels of each record's boxes."""
    to_find = np.concatenate([t[~r.difficult] for t, r in zip(truths, records, strict=True)])
    outcomes = [_judge(*image) for image in zip(predictions, records, truths, strict=True)]
    hit, ignored = map(np.concatenate, zip(*outcomes, strict=True))
    scores = np.concatenate([prediction.scores for prediction in predictions])
    labels = np.concatenate([prediction.labels for prediction in predictions])
    order = np.argsort(-scores, kind="stable")
    order = order[~ignored[order]]
    hit, labels = hit[order], labels[order]
    points = RECALL_POINTS if eleven_point else None
    return {
        int(label): average_precision(hit[labels == label], int(count), points)
        for label, count in zip(*np.unique(to_find, return_counts=True), strict=True)
    }


def _judge(found: Prediction, record: Record, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which detections are hits, and which count for nothing because their box is difficult.

    A detection claims the box of its class that it overlaps most. The best-scoring claim on a box
    is a hit; later ones are misses, even if another box is free.
    """
    hit = np.zeros(len(found.scores), bool)
    if not (hit.size and truth.size):
        return hit, hit
    iou = np.where(found.labels[:, None] == truth[None], _iou(found.boxes, record.boxes), 0)
    claimed, close = iou.argmax(1), iou.max(1) > MIN_IOU
    ignored = close & record.difficult[claimed]
    order = np.argsort(-found.scores, kind="stable")
    claims = order[(close & ~ignored)[order]]
    hit[claims[np.unique(claimed[claims], return_index=True)[1]]] = True
    return hit, ignored


def _iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype(np.float64), b.astype(np.float64)
    intersection = intersections(a, b)
    union = (a[:, 2:] - a[:, :2]).prod(1)[:, None] + (b[:, 2:] - b[:, :2]).prod(1) - intersection
    return intersection / np.where(union > 0, union, 1)
