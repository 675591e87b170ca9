"""A labelled photo, and what a detector found on one. Both live on the host."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Record:
    id: str
    image: Path | Callable[[], BytesIO | np.ndarray]
    size: tuple[int, int] | None  # height, width: as annotated, until `measure_photos` has run
    boxes: np.ndarray  # [N, 4] float32 x1, y1, x2, y2 in the photo's own pixels
    names: tuple[str, ...]  # [N]
    difficult: np.ndarray  # [N] left out of training, and ignored in scoring


class Prediction(NamedTuple):
    """The detections on one photo. A detector gives them by falling score."""

    boxes: np.ndarray  # [N, 4] x1, y1, x2, y2 in the photo's own pixels
    scores: np.ndarray  # [N]
    labels: np.ndarray  # [N] 0..C-1
    names: tuple[str, ...]  # [N]


def class_names(records: Iterable[Record], known: Sequence[str] = ()) -> tuple[str, ...]:
    """The `known` classes, then the records' other classes in alphabetical order.

    Names that differ only in letter case are one class, spelled as it most often is.
    """
    counts = Counter(name for record in records for name in record.names)
    rarest_first = sorted(counts, key=lambda name: (counts[name], name))
    spelling = {name.casefold(): name for name in rarest_first}
    new = spelling.keys() - {name.casefold() for name in known}
    return (*known, *(spelling[key] for key in sorted(new)))


def labeller(classes: Sequence[str]) -> Callable[[Sequence[str]], np.ndarray]:
    """A function from names to their places in `classes`, or -1 where they have none."""
    index = {name.casefold(): i for i, name in enumerate(classes)}
    return lambda names: np.array([index.get(name.casefold(), -1) for name in names], np.int32)
