"""PASCAL VOC average precision, as the devkit's Python scorers compute it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jrcnn.data.records import Prediction, Record
from jrcnn.evaluation.curves import average_precision
from jrcnn.evaluation.overlap import ious

MIN_IOU = 0.5  # a hit is strictly above it
RECALL_POINTS = np.arange(0, 1.1, 0.1)  # not exact tenths, which would move an AP by up to 2e-4


class Outcome(NamedTuple):
    """For each of a photo's detections."""

    hit: np.ndarray
    ignored: np.ndarray  # it counts for nothing, because its box is difficult
    claimed: np.ndarray  # for a hit, the box that it found


class Ranking(NamedTuple):
    """The detections that count, of all photos, by falling score."""

    scores: np.ndarray
    labels: np.ndarray
    hit: np.ndarray
    to_find: dict[int, int]  # the number of boxes of each label that has any


def voc_aps(
    records: Sequence[Record],
    truths: Sequence[np.ndarray],
    predictions: Sequence[Prediction],
    eleven_point: bool,
) -> dict[int, float]:
    """The AP of each label with a box to find. `truths` holds the labels of each record's boxes."""
    _, labels, hit, to_find = rank(records, truths, predictions)
    points = RECALL_POINTS if eleven_point else None
    return {
        label: average_precision(hit[labels == label], count, points)
        for label, count in to_find.items()
    }


def rank(
    records: Sequence[Record], truths: Sequence[np.ndarray], predictions: Sequence[Prediction]
) -> Ranking:
    to_find = np.concatenate([t[~r.difficult] for t, r in zip(truths, records, strict=True)])
    outcomes = [judge(*image) for image in zip(predictions, records, truths, strict=True)]
    hit, ignored, _ = map(np.concatenate, zip(*outcomes, strict=True))
    scores = np.concatenate([prediction.scores for prediction in predictions])
    labels = np.concatenate([prediction.labels for prediction in predictions])
    order = np.argsort(-scores, kind="stable")
    order = order[~ignored[order]]
    return Ranking(
        scores[order], labels[order], hit[order], dict(sorted(Counter(to_find.tolist()).items()))
    )


def judge(found: Prediction, record: Record, truth: np.ndarray) -> Outcome:
    """A detection claims the box of its class that it overlaps most.

    The best-scoring claim on a box is a hit; later ones are misses, even if another box is free.
    """
    hit = np.zeros(len(found.scores), bool)
    if not (hit.size and truth.size):
        return Outcome(hit, hit, hit.astype(int))
    iou = np.where(found.labels[:, None] == truth[None], ious(found.boxes, record.boxes), 0)
    claimed, close = iou.argmax(1), iou.max(1) > MIN_IOU
    ignored = close & record.difficult[claimed]
    order = np.argsort(-found.scores, kind="stable")
    claims = order[(close & ~ignored)[order]]
    hit[claims[np.unique(claimed[claims], return_index=True)[1]]] = True
    return Outcome(hit, ignored, claimed)
