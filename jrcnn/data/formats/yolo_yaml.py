"""Ultralytics' `data.yaml`: class names, and where each split's photos are."""

from collections.abc import Iterator
from os.path import abspath, commonpath
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from jrcnn.data.folders import PHOTO_FOLDERS
from jrcnn.data.splits import usual_name
from jrcnn.data.text import read_text
from jrcnn.errors import InputError

MAX_BYTES = 2**20


class DataYaml(NamedTuple):
    root: Path  # holds every split
    names: dict[int, str]
    splits: dict[str, list[Path]]  # folders or lists of photos; those that are not there left out
    keypoints: bool


def read_yaml(path: Path) -> DataYaml:
    import yaml

    try:
        # This loader builds only strings, lists and dicts, so a class can be called `no` or `007`.
        data = yaml.load(read_text(path, MAX_BYTES), yaml.BaseLoader)
        data = {key.lower(): value for key, value in data.items()}
        names = data["names"]
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        classes = {int(number): name.strip() for number, name in pairs}
        if not (classes and all(classes.values())):
            raise ValueError("a name is missing")
        home = Path(abspath(path)).parent  # noqa: PTH100
        splits = dict(_splits(data, home))
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, LookupError, AttributeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path}: not a YOLO data file ({cause}); it needs `names: [cat, dog]`, and may have "
            "`train: images/train`"
        ) from error
    return DataYaml(_root(home, splits), classes, splits, "kpt_shape" in data)


def _splits(data: dict[str, Any], home: Path) -> Iterator[tuple[str, list[Path]]]:
    for key, value in data.items():
        if usual_name(key) in ("train", "val", "test") and value:
            entries = [value] if isinstance(value, str) else value
            paths = [_locate(entry, data.get("path") or ".", home) for entry in entries]
            if all(paths):
                yield usual_name(key), list(filter(None, paths))


def _locate(entry: str, base: str, home: Path) -> Path | None:
    """Paths are often another machine's, so what lies beside the file comes first."""
    entry, base = entry.replace("\\", "/"), base.replace("\\", "/")
    parts = [p for p in PurePosixPath(base, entry).parts if p not in ("/", "..")]
    # A bare `images` is no stand-in for `test/images`.
    shortest = 2 if len(PurePosixPath(entry).parts) > 1 and parts[-1:] == ["images"] else 1
    nearby = [home.joinpath(*parts[i:]) for i in range(max(len(parts) - shortest, 0) + 1)]
    as_written = [folder / Path(base).expanduser() / entry for folder in (home, home.parent)]
    found = next((path for path in nearby + as_written if path.exists()), None)
    return found and Path(abspath(found))  # noqa: PTH100


def _root(home: Path, splits: dict[str, list[Path]]) -> Path:
    folders = [p.parent if p.is_file() else p for paths in splits.values() for p in paths]
    if all(folder.is_relative_to(home) for folder in folders):
        return home
    root = Path(commonpath(folders))
    # The labels lie beside the folder of photos.
    return next((p.parent for p in (root, root.parent) if p.name.lower() in PHOTO_FOLDERS), root)
