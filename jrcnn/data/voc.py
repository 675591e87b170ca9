"""Folders in the PASCAL VOC layout: a VOCdevkit, one year's folder, or one like it.

Folder names, suffixes and split names may be in any letter case.
"""

import re
from functools import cached_property
from pathlib import Path

from jrcnn.data.photos import PHOTO_SUFFIXES
from jrcnn.data.records import Record
from jrcnn.data.splits import Part, SplitName, read_lines
from jrcnn.data.voc_xml import read_annotation
from jrcnn.errors import InputError, some_of


class VocFolder:
    """Holds `Annotations`, and usually `JPEGImages` and `ImageSets/Main`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        named = re.fullmatch(r"voc(\d{4})", path.resolve().name, re.IGNORECASE)
        self.year = named[1] if named else None

    @cached_property
    def annotations(self) -> dict[str, Path]:
        return _files_by_stem(_child(self.path, "Annotations"), (".xml",))

    @cached_property
    def photos(self) -> dict[str, Path]:
        return _files_by_stem(_child(self.path, "JPEGImages"), PHOTO_SUFFIXES)

    @cached_property
    def splits(self) -> dict[str, Path]:
        lists = _files_by_stem(_child(_child(self.path, "ImageSets"), "Main"), (".txt",))
        return {name.lower(): path for name, path in lists.items()}

    def read_split(self, name: str) -> list[Record]:
        if name in self.splits:
            return _read_listed(self.splits[name], [self])
        if name == "all":
            return [self.read(image_id) for image_id in self.annotations]
        names = [*sorted(self.splits, key=len), "all"]  # per-class lists have the longer names
        raise InputError(f"{self.path} has no split {name!r}; it has {some_of(names)}")

    def read(self, image_id: str) -> Record:
        photo = self.photos.get(image_id) or self.path / "JPEGImages" / f"{image_id}.jpg"
        return read_annotation(self.annotations[image_id], image_id, photo)


def read_voc(root: Path, parts: list[Part]) -> list[Record]:
    folders = _find_folders(root)
    records = []
    for part in parts:
        if isinstance(part, Path):
            records += _read_listed(part, folders)
        else:
            records += _folder_for(part, folders).read_split(part.name)
    return records


def _find_folders(root: Path) -> list[VocFolder]:
    devkit = _child(root, "VOCdevkit")
    for paths in ([root], sorted((devkit if devkit.is_dir() else root).iterdir())):
        if found := [VocFolder(p) for p in paths if _child(p, "Annotations").is_dir()]:
            return found
    raise InputError(
        f"{root}: no Annotations folder here; give a VOCdevkit, or the folder that holds "
        "Annotations, JPEGImages and ImageSets"
    )


def _folder_for(split: SplitName, folders: list[VocFolder]) -> VocFolder:
    fitting = [f for f in folders if split.year in (None, f.year)]
    if not fitting and len(folders) == 1 and folders[0].year is None:
        return folders[0]  # a renamed folder, or a user's own, has no year to disagree with
    if len(fitting) == 1:
        return fitting[0]
    names = some_of([folder.path for folder in folders])
    if fitting:
        raise InputError(
            f"split {split.name!r} could be in any of {names}; pass one of them as the data, or "
            f"name the year, as in 2007/{split.name}"
        )
    raise InputError(f"split {split.year}/{split.name} needs VOC{split.year}; found only {names}")


def _read_listed(listing: Path, folders: list[VocFolder]) -> list[Record]:
    ids = list(dict.fromkeys(filter(None, read_lines(listing))))
    homes = {i: [f for f in folders if i in f.annotations] for i in ids}
    where = some_of([folder.path / "Annotations" for folder in folders])
    if missing := [repr(i) for i in ids if not homes[i]]:
        raise InputError(
            f"{listing}: no annotation in {where} for {some_of(missing)}; list one id a line, "
            "the name of an XML file without its suffix"
        )
    if shared := [i for i in ids if len(homes[i]) > 1]:
        raise InputError(f"{listing}: {some_of(shared)} stand in several of {where}; pass just one")
    return [homes[i][0].read(i) for i in ids]


def _child(folder: Path, name: str) -> Path:
    entries = folder.iterdir() if folder.is_dir() and not (folder / name).exists() else ()
    return next((p for p in entries if p.name.lower() == name.lower()), folder / name)


def _files_by_stem(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*"), key=str):
        if path.suffix.lower() in suffixes and files.setdefault(path.stem, path) is not path:
            raise InputError(f"{files[path.stem]} and {path.name} have one id; rename or move one")
    return files
