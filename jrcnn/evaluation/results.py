"""Files of detections: scoring another detector's, and writing ours."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from jrcnn.config import Metric
from jrcnn.data.inspection import size_of
from jrcnn.data.records import Prediction, Record
from jrcnn.errors import InputError, some_of
from jrcnn.evaluation import coco_results as coco
from jrcnn.evaluation import voc_results as voc
from jrcnn.evaluation.scores import Results, Scores, evaluate
from jrcnn.files import replacing

Format = Literal["voc", "coco", "yolo"]


def score_results(path: Path, records: Sequence[Record], metric: Metric) -> Results:
    """Of a COCO results file, or of VOC result files. As in the devkit, a class needs a file."""
    read = coco.read_coco_results if path.suffix.lower() == ".json" else voc.read_voc_results
    table, classes = read(path, records)
    table = table[np.argsort(table[:, 0], kind="stable")]
    names, predictions = np.array(classes, object), []
    for rows in np.split(table, np.searchsorted(table[:, 0], np.arange(1, len(records)))):
        labels = rows[:, 1].astype(int)
        predictions.append(Prediction(rows[:, 3:], rows[:, 2], labels, tuple(names[labels])))
    scores = evaluate(records, predictions, classes, metric)
    if metric == "coco":  # there, every class counts
        return Results(scores, classes, predictions)
    if per_class := {name: ap for name, ap in scores.per_class.items() if name in classes}:
        return Results(Scores(per_class), classes, predictions)
    raise InputError(f"{path}: this split has only difficult boxes of {some_of(classes)}")


def check_output(path: Path, format: Format, records: Sequence[Record]) -> None:
    """Raises now what `write_results` would raise after the whole split has been run."""
    if path.exists() and (format == "coco" or not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} would be overwritten; delete it, or choose another --output")
    if format == "coco":
        coco.image_ids(records)
        coco.own_categories(records)
    else:
        voc.places_by_id(records)
    path.parent.mkdir(parents=True, exist_ok=True)


def write_results(
    path: Path,
    format: Format,
    records: Sequence[Record],
    predictions: Sequence[Prediction],
    classes: Sequence[str],
) -> None:
    """`path` is a file for COCO, and otherwise a folder."""
    if format == "coco":
        with replacing(path) as partial:
            partial.write_bytes(coco.coco_results(records, predictions))
        return
    files = voc.voc_result_files if format == "voc" else _yolo_files
    for name, text in files(records, predictions, classes):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text, "utf-8", errors="surrogateescape")


def _yolo_files(
    records: Sequence[Record], predictions: Sequence[Prediction], classes: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Rows of `class x y width height score`. A YOLO data set's classes keep their numbers."""
    listed = any(record.categories and record.own_id is None for record in records)
    own = coco.own_categories(records) if listed else {}
    names = [own.get(i, str(i)) for i in range(max(own, default=-1) + 1)]
    names += [name for name in classes if name.casefold() not in map(str.casefold, names)]
    numbers = coco.category_ids(dict(enumerate(names)))
    yield "classes.txt", "".join(f"{name}\n" for name in names)
    for record, found in zip(records, predictions, strict=True):
        corners = found.boxes / (size_of(record)[::-1] * 2)
        sides = corners[:, 2:] - corners[:, :2]
        rows = np.column_stack([corners[:, :2] + sides / 2, sides, found.scores])
        lines = [
            f"{numbers[name.casefold()]} {' '.join(f'{x:.6f}' for x in row)}\n"
            for name, row in zip(found.names, rows, strict=True)
        ]
        yield f"labels/{record.id}.txt", "".join(lines)
