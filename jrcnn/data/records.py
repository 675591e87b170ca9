"""A labelled photo, and what a detector found on one. Both live on the host."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

MAX_BOXES = 20_000  # on one photo
TOO_MANY_BOXES = f"more than {MAX_BOXES:,} boxes; cut the photo into tiles"
REVERSED = "reversed corners, put in order"
BAD_LABELS = "unreadable labels, photo left out"


class Problem(NamedTuple):
    file: str
    problem: str  # the same words for every case of one kind
    detail: str = ""
    left_out: bool = False  # the photo cannot be used


@dataclass(eq=False, slots=True)  # not frozen, which is slower to make
class Record:
    id: str
    image: str | Callable[[], BytesIO | np.ndarray]  # a path, as text: `Path` is slow to make
    size: tuple[int, int] | None  # height, width: as annotated, until the photo is inspected
    boxes: np.ndarray  # [N, 4] float64 x1, y1, x2, y2 in the photo's own pixels
    names: tuple[str, ...]  # [N]
    difficult: np.ndarray  # [N] left out of training, and ignored in scoring
    file: str = ""  # where the labels stand
    problems: tuple[Problem, ...] = ()
    relative: bool = False  # the boxes are fractions of the photo, until it is inspected
    own_id: float | str | None = None  # the photo's id in a COCO file
    categories: Mapping[Any, str] | None = None  # the data set's own id for each class
    crowd: np.ndarray | None = None  # [N] difficult boxes that hold many objects
    areas: np.ndarray | None = None  # [N] of the objects' outlines

    @classmethod
    def empty(cls, image_id: str, image: str, file: str, *problems: Problem) -> Record:
        return cls(image_id, image, None, np.zeros((0, 4)), (), np.zeros(0, bool), file, problems)

    @property
    def photo_name(self) -> str:
        """The same for two records of one photo. Ids will not do, since splits reuse them."""
        return self.image if isinstance(self.image, str) else self.id

    @property
    def usable(self) -> bool:
        return not any(problem.left_out for problem in self.problems)

    def noting(self, *problems: Problem) -> Record:
        return replace(self, problems=self.problems + problems) if problems else self


class Prediction(NamedTuple):
    """The detections on one photo. A detector gives them by falling score."""

    boxes: np.ndarray  # [N, 4] x1, y1, x2, y2 in the photo's own pixels
    scores: np.ndarray  # [N]
    labels: np.ndarray  # [N] 0..C-1
    names: tuple[str, ...]  # [N]


class DetailedPrediction(NamedTuple):
    """A `Prediction`, and what it came from."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    names: tuple[str, ...]
    probabilities: np.ndarray  # [N, C] of each class; what is left to 1 is the background's
    features: np.ndarray  # [N, D] the head's last hidden layer
    proposals: np.ndarray  # [P, 4] all that the head looked at, best first

    @property
    def plain(self) -> Prediction:
        return Prediction(self.boxes, self.scores, self.labels, self.names)


def order_corners(boxes: np.ndarray) -> np.ndarray:
    """Tools save a box that was drawn upward or leftward with its corners reversed."""
    return np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)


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
