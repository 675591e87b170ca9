"""Scoring one prediction for each record, by any metric."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jrcnn.config import Metric
from jrcnn.data.records import Prediction, Record, class_names, labeller
from jrcnn.errors import InputError
from jrcnn.evaluation.coco import coco_scores
from jrcnn.evaluation.voc import voc_aps


class Scores(NamedTuple):
    per_class: dict[str, float]  # the classes with a box to find
    stats: dict[str, float] | None = None  # COCO's twelve figures

    @property
    def map(self) -> float:
        return float(np.mean(list(self.per_class.values())))

    def as_json(self) -> dict:
        stats = {"stats": self.stats} if self.stats else {}
        return {"map": self.map, "per_class": self.per_class, **stats}


class Results(NamedTuple):
    """All that is known of a detector on some records."""

    scores: Scores
    classes: Sequence[str]  # names the predictions' labels
    predictions: Sequence[Prediction]
    proposal_ranks: Sequence[np.ndarray] = ()


def evaluate(
    records: Sequence[Record],
    predictions: Sequence[Prediction],
    classes: Sequence[str],
    metric: Metric = "voc07",
) -> Scores:
    """`classes` names the predictions' labels. A class that only the records have scores 0."""
    if not has_boxes_to_find(records):
        raise InputError("these photos have no boxes to score against; choose another split")
    classes = class_names(records, known=classes)
    labels_of = labeller(classes)
    truths = [labels_of(record.names) for record in records]
    if metric == "coco":
        aps, stats = coco_scores(records, truths, predictions)
    else:
        aps, stats = voc_aps(records, truths, predictions, metric == "voc07"), None
    return Scores({classes[label]: ap for label, ap in aps.items()}, stats)


def has_boxes_to_find(records: Sequence[Record]) -> bool:
    return not all(record.difficult.all() for record in records)
