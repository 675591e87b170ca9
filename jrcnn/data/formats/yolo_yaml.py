"""Ultralytics' `data.yaml`: class names, and where each split's photos are."""

from collections.abc import Iterator
from os.path import abspath, commonpath, exists, expanduser  # unlike `Path`'s, they never raise
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from jrcnn.data.folders import PHOTO_FOLDERS
from jrcnn.data.splits import usual_name
from jrcnn.data.text import read_text
from jrcnn.errors import InputError

MAX_BYTES = 2**20
MAX_CLASSES = 100_000


class DataYaml(NamedTuple):
    path: Path
    root: Path  # holds every split
    names: dict[int, str]
    splits: dict[str, list[Path]]  # folders or lists of photos; empty if they are not there
    keypoints: bool


def read_yaml(path: Path) -> DataYaml:
    import yaml

    try:
        # This loader builds only strings, lists and dicts, so a class can be called `no` or `007`.
        data = yaml.load(read_text(path, MAX_BYTES), yaml.BaseLoader)
        data = {k.lower(): v for k, v in data.items()} if isinstance(data, dict) else {}
        names = data.get("names") or []
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        classes = {int(number): name.strip() for number, name in pairs}
        if not (classes and all(classes.values())):
            raise ValueError("a name is missing")
        if min(classes) < 0 or max(classes) >= MAX_CLASSES:
            raise ValueError(f"class numbers run from 0 to {MAX_CLASSES - 1:,}")
        home = Path(abspath(path)).parent
        splits = dict(_splits(data, home))
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, AttributeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path}: not a YOLO data file ({cause}); it needs `names: [cat, dog]`, and may have "
            "`train: images/train`"
        ) from error
    if (root := _root(home, splits)) == root.parent:
        raise InputError(f"{path}: its splits share no folder; put them, or links to them, in one")
    return DataYaml(path, root, classes, splits, "kpt_shape" in data)


def _splits(data: dict[str, Any], home: Path) -> Iterator[tuple[str, list[Path]]]:
    for key, value in data.items():
        if usual_name(key) in ("train", "val", "test") and value:
            entries = [value] if isinstance(value, str) else value
            paths = [_locate(entry, data.get("path") or ".", home) for entry in entries]
            yield usual_name(key), list(filter(None, paths)) if all(paths) else []


def _locate(entry: str, base: str, home: Path) -> Path | None:
    """Paths are often another machine's, so what lies beside the file comes first."""
    entry, base = entry.replace("\\", "/"), base.replace("\\", "/")
    parts = [p for p in PurePosixPath(base, entry).parts if p not in ("/", "..")]
    # A bare `images` is no stand-in for `test/images`.
    shortest = 2 if len(PurePosixPath(entry).parts) > 1 and parts[-1:] == ["images"] else 1
    nearby = [home.joinpath(*parts[i:]) for i in range(max(len(parts) - shortest, 0) + 1)]
    as_written = [folder / expanduser(base) / entry for folder in (home, home.parent)]
    found = next((path for path in nearby + as_written if exists(path)), None)
    return found and Path(abspath(found))


def _root(home: Path, splits: dict[str, list[Path]]) -> Path:
    folders = [p.parent if p.is_file() else p for paths in splits.values() for p in paths]
    if all(folder.is_relative_to(home) for folder in folders):
        return home
    root = Path(commonpath(folders))
    # The labels lie beside the folder of photos.
    return next((p.parent for p in (root, root.parent) if p.name.lower() in PHOTO_FOLDERS), root)
