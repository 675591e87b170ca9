"""The page that training and `jrcnn eval` leave."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jrcnn.data.photos import PhotoError, load_record_photo
from jrcnn.data.records import Record
from jrcnn.evaluation.analysis import NOTHING, PROPOSAL_IOUS, RECALLS, Analysis, analyse
from jrcnn.evaluation.scores import Results
from jrcnn.visualization.charts import Chart, chart
from jrcnn.visualization.pages import embedded, write_page

WORST_PHOTOS = 8
CONFUSED_CLASSES = 30
LOSS_PARTS = ("rpn_objectness", "rpn_box", "head_class", "head_box")


class Scored(NamedTuple):
    records: Sequence[Record]
    results: Results
    metric: str


def write_report(path: Path, title: str, rows: list[dict[str, Any]], scored: Scored | None) -> None:
    """`rows` are those of `metrics.jsonl`."""
    sections = _sections(scored) if scored else {}
    history = list(_history(rows))
    write_page(path, "report.html", title=title, history=history, scored=scored, **sections)


def _history(rows: list[dict[str, Any]]) -> Iterator[Chart]:
    def lines(names: dict[str, str]) -> dict[str, Any]:
        found = {
            label: [(r["step"], r[key]) for r in rows if key in r] for key, label in names.items()
        }
        return {label: np.transpose(points) for label, points in found.items() if points}

    for title, names, top in (
        ("Loss", {"loss": "training", "val_loss": "validation"}, None),
        ("Its parts", {part: part for part in LOSS_PARTS}, None),
        ("Validation mAP", {"map": "mAP"}, 1),
    ):
        if series := lines(names):
            yield chart(title, "step", series, top)


def _sections(scored: Scored) -> dict[str, Any]:
    records, results, _ = scored
    analysis = analyse(records, results)
    confusions = Counter[tuple[int, int]]()
    for errors in analysis.errors:
        confusions.update(errors.confusions)
    scores, *rates = analysis.thresholds.T
    series: Any = {
        k: (scores, x) for k, x in zip(("precision", "recall", "F1"), rates, strict=True)
    }
    worst = sorted(zip(records, analysis.errors, strict=True), key=lambda pair: -pair[1].total)
    return {
        "analysis": analysis,
        "classes": list(_classes(analysis, results)),
        "thresholds": chart("By score threshold", "threshold", series, top=1),
        "recall": _proposal_recall(results.proposal_ranks) if results.proposal_ranks else None,
        "confusions": confusions,
        "confused": _most_confused(confusions),
        "NOTHING": NOTHING,
        "worst": [(r, e, *_photo(r)) for r, e in worst[:WORST_PHOTOS] if e.total],
    }


def _classes(analysis: Analysis, results: Results) -> Iterator[tuple[str, float, int, np.ndarray]]:
    for label, curve in analysis.curves.items():
        if (name := analysis.classes[label]) in results.scores.per_class:
            points = np.column_stack([RECALLS, curve])
            yield name, results.scores.per_class[name], analysis.to_find[label], points


def _proposal_recall(ranks: Sequence[np.ndarray]) -> Chart:
    needed = np.concatenate(ranks, axis=1)
    counts = np.unique(np.geomspace(1, needed[np.isfinite(needed)].max(initial=10), 80).round())
    series: Any = {
        f"IoU over {iou}": (counts, np.searchsorted(np.sort(row), counts, "right") / len(row))
        for iou, row in zip(PROPOSAL_IOUS, needed, strict=True)
    }
    return chart("Proposal recall", "proposals a photo", series, top=1, logarithmic=True)


def _most_confused(confusions: Counter[tuple[int, int]]) -> list[int]:
    wrong = Counter[int]()
    for (true, detected), count in confusions.items():
        wrong.update(dict.fromkeys({true, detected} - {NOTHING}, count * (true != detected)))
    return sorted(label for label, _ in wrong.most_common(CONFUSED_CLASSES))


def _photo(record: Record) -> tuple[str | None, tuple[int, int]]:
    """Result files can be scored without the photos."""
    try:
        photo = load_record_photo(record)
    except PhotoError:
        height, width = record.size or (0, 0)
        right, bottom = record.boxes[:, 2:].max(0, initial=1)
        return None, (max(width, right), max(height, bottom))
    return embedded(photo, 640), photo.size
