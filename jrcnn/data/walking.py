"""Finding the photos under some paths, a folder at a time."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jrcnn.data.photos import PHOTO_SUFFIXES
from jrcnn.errors import InputError
from jrcnn.messages import say


def walk_photos(paths: Sequence[Path], skipped: Path | None = None) -> Iterator[tuple[Path, Path]]:
    """Each photo, with its path below the folder that it was found in.

    Hidden files and folders are passed over, and so is the folder `skipped`.
    """
    for path in dict.fromkeys(paths):
        if path.is_file():
            yield path, Path(path.name)
            continue
        photo = None
        for photo in _below(path, skipped and skipped.resolve()):
            yield photo, photo.relative_to(path)
        if photo is None:
            problem = "no photos in this folder" if path.is_dir() else "no such photo or folder"
            raise InputError(f"{path}: {problem}; give files such as {', '.join(PHOTO_SUFFIXES)}")


def _below(root: Path, skipped: Path | None) -> Iterator[Path]:
    def report(error: OSError) -> None:
        if isinstance(error, PermissionError):
            say(f"{error.filename}: passed over ({error.strerror})")

    for folder, inner, names in os.walk(root, onerror=report):
        inner[:] = sorted(n for n in inner if n[0] != "." and Path(folder, n).resolve() != skipped)
        names = sorted(n for n in names if n[0] != "." and n.lower().endswith(PHOTO_SUFFIXES))
        yield from filter(Path.is_file, (Path(folder, name) for name in names))
