"""`jrcnn predict`."""

import json
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tyro
from PIL import Image
from tqdm import tqdm

from jrcnn.cli.flags import ModelFlags, parse_flags
from jrcnn.config import TILE_OVERLAP, InferencePrecision
from jrcnn.data.photos import PhotoError, load_photo
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import Prediction
from jrcnn.data.walking import walk_photos
from jrcnn.errors import InputError
from jrcnn.messages import say
from jrcnn.visualization.drawing import MIN_DRAWN_SCORE, draw_detections, is_drawing, save_drawing


@dataclass(frozen=True)
class Flags(ModelFlags):
    """Finds objects in photos."""

    model: tyro.conf.Positional[Path]
    """A work directory, a model file, or torchvision/fasterrcnn_resnet50_fpn_v2."""
    photos: tyro.conf.Positional[tuple[Path, ...]]
    """Photos, or folders to search for them."""
    output: Path | None = None
    """A folder for pictures with the detections drawn."""
    score_threshold: float | None = None
    """Detections score above this. The default is the model's, usually 0.05."""
    min_shown_score: float | None = None
    """For the pictures and the summary, not the JSON. The default is --score-threshold, or 0.5."""
    classes: str | None = None
    """The only classes to find, as in cat,dog."""
    class_agnostic: bool = False
    """Boxes of different classes suppress each other too."""
    tile: int | None = None
    """For small objects in large photos: also look at squares of this many pixels."""
    tile_overlap: float = TILE_OVERLAP
    """The least share of a tile's side that lies in the next one too."""
    batch_size: int = 1
    """Photos on each device at a time."""
    precision: InferencePrecision = "float32"
    json: bool = False
    """Print only JSON, a line for each photo."""


class Job(NamedTuple):
    photo: Path
    picture: Path | None


def main(argv: Sequence[str]) -> None:
    flags = parse_flags(Flags, "predict", argv)
    # A first walk also finds, before any work is done, what would be overwritten.
    if not (total := sum(1 for _ in _jobs(flags))):
        raise InputError("give at least one photo or folder after the model")
    detector = flags.load(flags.model, flags.precision)
    waiting: deque[Job] = deque()
    with tqdm(total=total, unit="photo", leave=False, delay=1, disable=None) as bar:
        photos = _readable(_jobs(flags), waiting, bar)
        stream = detector.stream([*photos] if total == 1 else photos, **_options(flags, detector))
        done = 0
        for line in prefetch(
            lambda x: _finish(flags, *x), ((waiting.popleft(), f) for f in stream)
        ):
            bar.write(line)
            sys.stdout.flush()
            bar.update()
            done += 1
    if done < total:
        raise InputError(f"{total - done} of {total} photos could not be read; see above")


def _options(flags: Flags, detector: Any) -> dict[str, Any]:
    same = "score_threshold", "class_agnostic", "tile", "tile_overlap", "batch_size"
    options = {name: getattr(flags, name) for name in same}
    if flags.classes is not None:
        names = [flags.classes] if flags.classes in detector.classes else flags.classes.split(",")
        options["classes"] = [name.strip() for name in names]
    return options


def _jobs(flags: Flags) -> Iterator[Job]:
    """Each photo's picture has a path of its own, where it replaces only an older drawing."""
    output = flags.output and flags.output.expanduser()  # shells leave `--output=~/x` as it is
    taken, repeats, folder = set[str](), Counter[Path](), None
    for photo, name in walk_photos(flags.photos, skipped=output):
        if output is None:
            yield Job(photo, None)
            continue
        if len(flags.photos) == 1 and name.parent != folder:  # no name can meet an earlier one
            taken, repeats, folder = set(), Counter(), name.parent
        path = first = output / name.with_suffix(".jpg")
        while str(path).casefold() in taken:
            repeats[first] += 1
            path = first.with_stem(f"{first.stem}-{repeats[first] + 1}")
        if path.exists() and (path.samefile(photo) or not is_drawing(path)):
            raise InputError(f"{path} would be overwritten; choose another --output")
        taken.add(str(path).casefold())
        yield Job(photo, path)


def _readable(jobs: Iterable[Job], waiting: deque[Job], bar: tqdm) -> Iterator[Image.Image]:
    """Puts each photo's job in `waiting`. A bad photo is reported, and the rest go on."""

    def load(job: Job) -> tuple[Job, Image.Image | PhotoError]:
        try:
            return job, load_photo(job.photo)
        except PhotoError as error:
            return job, error

    for job, photo in prefetch(load, jobs):
        if isinstance(photo, PhotoError):
            say(str(photo))
            bar.update()
        else:
            waiting.append(job)
            yield photo


def _finish(flags: Flags, job: Job, found: Prediction) -> str:
    """Draws the picture, and gives the line to print."""
    choices = flags.min_shown_score, flags.score_threshold, MIN_DRAWN_SCORE
    min_score = next(score for score in choices if score is not None)
    if job.picture:
        save_drawing(draw_detections(load_photo(job.photo), found, min_score), job.picture)
    if flags.json:
        row = {"boxes": found.boxes.tolist(), "scores": found.scores.tolist(), "names": found.names}
        return json.dumps({"image": str(job.photo), **row})
    counts = Counter(n for n, s in zip(found.names, found.scores, strict=True) if s >= min_score)
    summary = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    return f"{job.photo}: {summary or 'nothing'}"
