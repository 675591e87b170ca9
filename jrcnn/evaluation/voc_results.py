"""The devkit's result files: one per class, with lines of `id score xmin ymin xmax ymax`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from jrcnn.data.formats.voc import from_voc_pixels, to_voc_pixels
from jrcnn.data.records import Prediction, Record, class_names
from jrcnn.data.text import MAX_DATASET_BYTES, read_lines
from jrcnn.errors import InputError, some_of
from jrcnn.evaluation.ids import places_of

NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|%]')


def read_voc_results(path: Path, records: Sequence[Record]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Rows of place in `records`, label, score and box; and the classes that have a file."""
    files, places = _files_by_class(path, class_names(records)), places_by_id(records)
    tables = [_read_table(file, places) for file in files.values()]
    labels = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    table = np.concatenate(tables)
    columns = table[:, 0], labels, table[:, 1], from_voc_pixels(table[:, 2:])
    return np.column_stack(columns), tuple(files)


def voc_result_files(
    records: Sequence[Record], predictions: Sequence[Prediction], classes: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """The name and the text of each file. A class that was never found gets an empty one."""
    lines: dict[str, list[str]] = {name: [] for name in class_names(records, known=classes)}
    for record, found in zip(records, predictions, strict=True):
        boxes = to_voc_pixels(found.boxes.astype(float)).tolist()
        for name, score, box in zip(found.names, found.scores, boxes, strict=True):
            lines[name].append(f"{record.id} {score:.9g} {' '.join(f'{x:.3f}' for x in box)}\n")
    for name, text in lines.items():
        safe = NOT_IN_FILE_NAMES.sub(lambda found: quote(found[0], safe=""), name)
        yield f"comp4_det_test_{safe}.txt", "".join(text)


def places_by_id(records: Sequence[Record]) -> dict[str, int]:
    return places_of([record.id for record in records])


def _files_by_class(path: Path, classes: Sequence[str]) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; give the folder of result files")
    files: dict[str, Path] = {}
    for file in sorted(path.glob("[!.]*.[tT][xX][tT]")) if path.is_dir() else [path]:
        stem = f"_{unquote(file.stem)}".casefold()
        fitting = [name for name in classes if stem.endswith(f"_{name.casefold()}")]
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
    for number, line in enumerate(read_lines(path, MAX_DATASET_BYTES), 1):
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
