"""Where a detector goes wrong. A hit is what VOC counts as one, whatever the metric."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jrcnn.data.records import Prediction, Record, class_names, labeller
from jrcnn.evaluation.curves import precisions
from jrcnn.evaluation.overlap import ious
from jrcnn.evaluation.scores import Results
from jrcnn.evaluation.voc import MIN_IOU, Ranking, judge, rank

RECALLS = np.linspace(0, 1, 51)
PROPOSAL_IOUS = (0.5, 0.7)
NOTHING = -1  # in a confusion: the label of a false alarm's object, and of a miss's detection


class Threshold(NamedTuple):
    """What is found among the detections that score at least this."""

    score: float
    precision: float
    recall: float
    f1: float


class Errors(NamedTuple):
    """One photo's, at a threshold."""

    shown: Prediction
    false: np.ndarray  # for each detection shown
    missed: np.ndarray  # for each of the record's boxes
    confusions: Counter[tuple[int, int]]  # by the true label and the detected one

    @property
    def total(self) -> int:
        return int(self.false.sum() + self.missed.sum())


class Analysis(NamedTuple):
    classes: tuple[str, ...]
    to_find: dict[int, int]
    curves: dict[int, np.ndarray]  # each label's precision at `RECALLS`
    thresholds: np.ndarray  # rows like `Threshold`, by falling score
    best: Threshold  # by F1
    errors: list[Errors]  # at the best threshold


def analyse(records: Sequence[Record], results: Results) -> Analysis:
    classes = class_names(records, known=results.classes)
    truths = list(map(labeller(classes), (record.names for record in records)))
    ranking = rank(records, truths, results.predictions)
    curves = {
        label: precisions(ranking.hit[ranking.labels == label], count, RECALLS)
        for label, count in ranking.to_find.items()
    }
    rows = _thresholds(ranking)
    best = Threshold(*rows[rows[:, 3].argmax()].tolist())
    photos = zip(results.predictions, records, truths, strict=True)
    errors = [_errors(*photo, best.score) for photo in photos]
    return Analysis(classes, ranking.to_find, curves, rows, best, errors)


def proposal_ranks(record: Record, proposals: np.ndarray) -> np.ndarray:
    """For each of `PROPOSAL_IOUS` and each box to find, how many proposals it takes to cover it."""
    covers = ious(record.boxes[~record.difficult], proposals) > np.reshape(PROPOSAL_IOUS, (2, 1, 1))
    return np.where(covers, np.arange(1, len(proposals) + 1), np.inf).min(-1, initial=np.inf)


def _thresholds(ranking: Ranking) -> np.ndarray:
    if not len(ranking.scores):
        return np.array([[1.0, 0, 0, 0]])
    found, tried = ranking.hit.cumsum(), np.arange(1, len(ranking.hit) + 1)
    boxes = sum(ranking.to_find.values())
    rows = np.column_stack(
        [ranking.scores, found / tried, found / boxes, 2 * found / (tried + boxes)]
    )
    return rows[np.diff(ranking.scores, append=-np.inf) < 0]  # no threshold parts equal scores


def _errors(found: Prediction, record: Record, truth: np.ndarray, threshold: float) -> Errors:
    keep = np.flatnonzero(found.scores >= threshold)
    keep = keep[np.argsort(-found.scores[keep], kind="stable")]
    names = tuple(found.names[i] for i in keep)
    shown = Prediction(found.boxes[keep], found.scores[keep], found.labels[keep], names)
    hit, ignored, claimed = judge(shown, record, truth)
    false, missed = ~hit & ~ignored, ~record.difficult
    missed[claimed[hit]] = False

    confusions = Counter((label, label) for label in shown.labels[hit].tolist())
    free = missed.copy()
    overlaps = ious(shown.boxes[false], record.boxes)
    for label, overlap in zip(shown.labels[false].tolist(), overlaps, strict=True):
        overlap = np.where(free & (truth != label), overlap, 0)
        if overlap.max(initial=0) > MIN_IOU:  # the right place, with the wrong name
            free[overlap.argmax()] = False
            confusions[int(truth[overlap.argmax()]), label] += 1
        else:
            confusions[NOTHING, label] += 1
    confusions.update((label, NOTHING) for label in truth[free].tolist())
    return Errors(shown, false, missed, confusions)
