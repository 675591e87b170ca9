"""Comparing labels with their photos, so that what is wrong shows before a run and not in it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jrcnn.data.photos import PhotoError, measure_photo
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import Problem, Record
from jrcnn.data.resizing import Shape, rescale_boxes
from jrcnn.errors import InputError, some_of

PHOTOS_PER_TASK = 32
EDGE_TOLERANCE = 1.01  # pixels: tools that count from 0 write VOC files too


def inspect(records: Sequence[Record]) -> list[Record]:
    """The records with their photos' true sizes, boxes in pixels, and any further problems."""
    starts = range(0, len(records), PHOTOS_PER_TASK)
    parts = prefetch(lambda i: list(map(_inspect, records[i : i + PHOTOS_PER_TASK])), starts)
    each = (record for part in parts for record in part)
    return list(tqdm(each, "checking", len(records), False, unit="photo", delay=2, disable=None))


def usable(records: Sequence[Record]) -> list[Record]:
    """Without the photos that are left out. If those are most, the cause is not in single files."""
    kept = [record for record in records if record.usable]
    if 2 * len(kept) < len(records):
        cause = next(p for record in records for p in record.problems if p.left_out)
        count = f"{len(records) - len(kept)} of {len(records)} photos cannot be used; the first: "
        raise InputError((count if len(records) > 1 else "") + cause.detail)
    return kept


def trainable(record: Record) -> np.ndarray:
    """Which boxes of an inspected record are trained on."""
    return ~record.difficult & _has_area(record.boxes, size_of(record))


def size_of(record: Record) -> Shape:
    assert record.size, "the record has not been inspected"
    return record.size


def problems_of(records: Iterable[Record]) -> list[Problem]:
    return list(dict.fromkeys(problem for record in records for problem in record.problems))


def by_kind(problems: Iterable[Problem]) -> dict[str, list[str]]:
    """What names each case, under the words for its kind of problem."""
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.problem].append(problem.detail or problem.file)
    return kinds


def summarize(problems: Iterable[Problem]) -> Iterator[str]:
    """A line for each kind of problem, with a count and the first files."""
    for kind, cases in by_kind(problems).items():
        yield f"{kind} ({len(cases)}): {some_of(cases, 3, ' | ')}"


def _inspect(record: Record) -> Record:
    if not record.usable:
        return record
    if isinstance(record.image, str) and not os.path.isfile(record.image):  # noqa: PTH113
        detail = (
            f"{record.file}: no photo {Path(record.image).name}; add it, or pass --images=FOLDER"
        )
        return record.noting(Problem(record.file, "missing photo, left out", detail, True))
    try:
        size = measure_photo(record)
    except PhotoError as error:
        return record.noting(
            Problem(record.photo_name, "unreadable photo, left out", str(error), True)
        )
    boxes = record.boxes * (size[::-1] * 2) if record.relative else record.boxes
    problems = tuple(_compare(record, boxes, size))
    return replace(record, size=size, boxes=boxes, relative=False).noting(*problems)


def _compare(record: Record, boxes: np.ndarray, size: Shape) -> Iterator[Problem]:
    file, annotated = record.file or record.id, record.size
    past_edge = _past_edge(boxes, size)
    if annotated and min(annotated) > 0 and annotated != size:
        detail = f"{file}: says {annotated[1]}x{annotated[0]}, the photo is {size[1]}x{size[0]}"
        same_shape = abs(annotated[0] * size[1] / (annotated[1] * size[0]) - 1) < 0.02
        if same_shape and past_edge and not _past_edge(boxes, annotated):
            detail += "; use the photo that was labelled, or scale the boxes too"
            yield Problem(file, "photo resized after labelling, left out", detail, left_out=True)
            return
        yield Problem(file, "wrong size, the photo's own used", detail)
    if past_edge:
        yield Problem(file, "boxes past the edge, clipped for training")
    if not _has_area(boxes, size).all():
        yield Problem(file, "boxes of one pixel or less, left out of training")


def _past_edge(boxes: np.ndarray, size: Shape) -> bool:
    return bool((abs(boxes - rescale_boxes(boxes, size, size)) > EDGE_TOLERANCE).any())


def _has_area(boxes: np.ndarray, size: Shape) -> np.ndarray:
    # A stray click has equal corners, which in VOC's inclusive pixels is a side of 1.
    clipped = rescale_boxes(boxes, size, size)
    return (clipped[:, 2:] - clipped[:, :2] > 1).all(1)
