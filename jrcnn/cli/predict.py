"""`jrcnn predict`."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

import jrcnn
from jrcnn.cli.flags import parse_flags
from jrcnn.config import InferencePrecision
from jrcnn.data.photos import PHOTO_SUFFIXES, load_photo
from jrcnn.data.records import Prediction
from jrcnn.errors import InputError
from jrcnn.visualization.drawing import MIN_DRAWN_SCORE, draw_detections, is_drawing, save_drawing


@dataclass(frozen=True)
class Flags:
    """Finds objects in photos."""

    model: tyro.conf.Positional[Path]
    """A work directory, or a model file."""
    photos: tyro.conf.Positional[tuple[Path, ...]]
    """Photos, or folders to search for them."""
    output: Path | None = None
    """A folder for pictures with the detections drawn."""
    min_shown_score: float = MIN_DRAWN_SCORE
    """For the pictures and the summary. The JSON holds every detection."""
    precision: InferencePrecision = "float32"
    json: bool = False
    """Print only JSON, a line for each photo."""


def main(argv: Sequence[str]) -> None:
    flags = parse_flags(Flags, "predict", argv)
    output = flags.output.expanduser() if flags.output else None  # shells leave `--output=~/x`
    photos = _find_photos(flags.photos, output)
    pictures = _picture_paths(photos, output) if output else {}
    detector = jrcnn.load(flags.model, flags.precision)
    for photo, found in zip(photos, detector.stream(photos), strict=True):
        if output:
            picture = draw_detections(load_photo(photo), found, flags.min_shown_score)
            save_drawing(picture, pictures[photo])
        line = _json(photo, found) if flags.json else _summary(photo, found, flags.min_shown_score)
        print(line, flush=True)


def _find_photos(paths: Sequence[Path], output: Path | None) -> dict[Path, Path]:
    """Each photo, with its path below the folder that it was found in."""
    photos = {}
    for path in paths:
        if path.is_file():
            photos[path] = Path(path.name)
            continue
        found = [p for p in sorted(path.rglob("[!.]*")) if p.suffix.lower() in PHOTO_SUFFIXES]
        if output and path.resolve() in output.resolve().parents:  # pictures from an earlier call
            found = [p for p in found if output.resolve() not in p.resolve().parents]
        if not found:
            problem = "no photos in this folder" if path.is_dir() else "no such photo or folder"
            raise InputError(f"{path}: {problem}; give files such as {', '.join(PHOTO_SUFFIXES)}")
        photos |= {p: p.relative_to(path) for p in found if p.is_file()}
    if not photos:
        raise InputError("give at least one photo or folder after the model")
    return photos


def _picture_paths(photos: dict[Path, Path], output: Path) -> dict[Path, Path]:
    """A different path for each photo's picture, where it replaces nothing but an older drawing."""
    pictures, taken, repeats = {}, set(), Counter[Path]()
    for photo, name in photos.items():
        path = first = output / name.with_suffix(".jpg")
        while str(path).casefold() in taken:
            repeats[first] += 1
            path = first.with_stem(f"{first.stem}-{repeats[first] + 1}")
        if path.exists() and (path.samefile(photo) or not is_drawing(path)):
            raise InputError(f"{path} would be overwritten; choose another --output")
        taken.add(str(path).casefold())
        pictures[photo] = path
    return pictures


def _json(photo: Path, found: Prediction) -> str:
    boxes, scores = found.boxes.tolist(), found.scores.tolist()
    return json.dumps({"image": str(photo), "boxes": boxes, "scores": scores, "names": found.names})


def _summary(photo: Path, found: Prediction, min_score: float) -> str:
    counts = Counter(n for n, s in zip(found.names, found.scores, strict=True) if s >= min_score)
    return f"{photo}: {', '.join(f'{n} {name}' for name, n in counts.most_common()) or 'nothing'}"
