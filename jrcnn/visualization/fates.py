"""Following each labelled object through the stages, to the one that lost it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jrcnn.data.records import Prediction, Record, labeller
from jrcnn.evaluation.overlap import ious
from jrcnn.evaluation.voc import MIN_IOU, judge

STAGES = ("anchors", "first regression", "best scored", "proposal NMS", "second regression",
          "class score", "final NMS")  # fmt: skip
REASONS = (
    "No anchor is near its shape, and the RPN moved none onto it. Try other anchors or sizes.",
    "An anchor fits it, but the RPN moved that anchor off it.",
    "Boxes on it had too little objectness to be among the best, or were under the smallest size.",
    "Boxes on it were suppressed by better-scored neighbours, or fell past the last proposal.",
    "A proposal covers it, but the head moved the box off it.",
    "A box covers it, but its score for this class is under the threshold.",
    "A box covers it and scores enough, but others suppressed or moved it, or filled the output.",
)


class Fate(NamedTuple):
    name: str
    box: np.ndarray
    overlaps: list[float]  # its best IoU with what is left after each of `STAGES`
    score: float | None  # of the detection that found it
    lost_at: int | None  # a place in `STAGES`
    reason: str


def fates(
    record: Record, classes: Sequence[str], traced: Any, found: Prediction, threshold: float
) -> Iterator[Fate]:
    """`record` and `found` are in resized pixels, as the `Trace` is."""
    labels = labeller(classes)(record.names)
    hit, _, claimed = judge(found, record, labels)
    scores = dict(zip(claimed[hit].tolist(), found.scores[hit].tolist(), strict=True))
    proposals = traced.findings.proposals
    early = [x.boxes[x.valid] for x in (traced.anchors, traced.moved, traced.candidates, proposals)]
    for i in np.flatnonzero(~record.difficult):
        box, label = record.boxes[i], labels[i]
        own = proposals.valid & (label >= 0)
        passed = own & (traced.class_scores[:, label] > threshold)
        late = [traced.class_boxes[kept, label] for kept in (own, passed)]
        left = *early, *late, found.boxes[found.labels == label]
        overlaps = [float(ious(box[None], boxes).max(initial=0)) for boxes in left]
        verdict = (None, "") if i in scores else _verdict(overlaps, label)
        yield Fate(record.names[i], box, overlaps, scores.get(i), *verdict)


def _verdict(overlaps: list[float], label: int) -> tuple[int, str]:
    """A regression can win an object back, so the stage to blame follows the last that had it."""
    if label < 0:
        return STAGES.index("class score"), "The model has no class of this name."
    stage = max((i + 1 for i, overlap in enumerate(overlaps) if overlap > MIN_IOU), default=0)
    if stage == len(STAGES):
        return stage - 1, "Its only detection counts for a neighbour, which it overlaps more."
    return stage, REASONS[stage]
