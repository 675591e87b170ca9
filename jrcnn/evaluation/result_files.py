"""The devkit's result files: one per class, with lines of `id score xmin ymin xmax ymax`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jrcnn.data.records import Prediction, Record, class_names
from jrcnn.data.splits import read_lines
from jrcnn.data.voc_xml import from_voc_pixels
from jrcnn.errors import InputError, some_of
from jrcnn.evaluation.voc import Metric, Scores, evaluate


def evaluate_result_files(path: Path, records: Sequence[Record], metric: Metric) -> Scores:
    """Scores a folder of result files, or one. As in the devkit, a class with no file is not."""
    files = _files_by_class(path, class_names(records))
    classes = tuple(files)
    places = {record.id: place for place, record in enumerate(records)}
    if len(places) < len(records):
        raise InputError(
            "ids repeat in this split, so results are ambiguous; score each part alone"
        )
    tables = [_read_table(file, places) for file in files.values()]
    labels = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    table = np.concatenate(tables)
    boxes, names = from_voc_pixels(table[:, 2:]), np.array(classes, object)[labels]

    by_photo = np.argsort(table[:, 0], kind="stable")
    ends = np.searchsorted(table[by_photo, 0], np.arange(1, len(records)))
    predictions = [
        Prediction(boxes[rows], table[rows, 1], labels[rows], tuple(names[rows]))
        for rows in np.split(by_photo, ends)
    ]
    scored = evaluate(records, predictions, classes, metric).per_class
    per_class = {name: ap for name, ap in scored.items() if name in files}
    if not per_class:
        raise InputError(f"{path}: this split has only difficult boxes of {some_of(classes)}")
    return Scores(float(np.mean(list(per_class.values()))), per_class)


def _files_by_class(path: Path, classes: Sequence[str]) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; give the folder of result files")
    files: dict[str, Path] = {}
    for file in sorted(path.glob("[!.]*.[tT][xX][tT]")) if path.is_dir() else [path]:
        fitting = [c for c in classes if f"_{file.stem}".casefold().endswith(f"_{c.casefold()}")]
        # The longest, so that `hot_dog` is not taken for `dog`.
        if fitting and files.setdefault(name := max(fitting, key=len), file) is not file:
            raise InputError(f"{files[name]} and {file.name} both hold {name}; move one away")
    if not files:
        raise InputError(
            f"{path}: no result file; name them CLASS.txt or comp4_det_test_CLASS.txt, for "
            f"{some_of(classes)}"
        )
    return {name: files[name] for name in classes if name in files}


def _read_table(path: Path, places: dict[str, int]) -> np.ndarray:
    """Rows of the photo's place in the split, the score and the box."""
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        image_id, *fields = line.rsplit(maxsplit=5)  # an id may hold spaces
        try:
            score, x1, y1, x2, y2 = map(float, fields)
            if not abs(score + x1 + y1 + x2 + y2) < 1e30:
                raise ValueError("not finite")
            rows.append((places[image_id], score, x1, y1, x2, y2))
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: expected `id score xmin ymin xmax ymax`, not {line[:80]!r}"
            ) from error
        except KeyError as error:
            raise InputError(
                f"{path}, line {number}: photo {image_id[:80]!r} is not in the split; pass the "
                "--split that these results are for"
            ) from error
    return np.array(rows, np.float64).reshape(-1, 6)
