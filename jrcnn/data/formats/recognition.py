"""Telling which format a folder or a file holds."""

import re
from pathlib import Path

from jrcnn.data.dataset import Dataset
from jrcnn.data.folders import LABEL_FOLDERS, File, Folder, Words, fold
from jrcnn.data.formats.coco import coco_files, open_coco
from jrcnn.data.formats.voc import open_voc
from jrcnn.data.formats.yolo import CLASS_LISTS, label_files, open_yolo
from jrcnn.data.formats.yolo_yaml import DataYaml, read_yaml
from jrcnn.data.records import Problem
from jrcnn.errors import InputError, some_of

# How each tool's own JSON opens, and what to do instead.
PROJECT_FORMATS = {
    rb'"shapes"\s*:': "labelme's own JSON; convert it to COCO or VOC, as labelme2coco does",
    rb'^\W*\[.*"(result|rectanglelabels)"': "Label Studio's own JSON; export as COCO, VOC or YOLO",
    rb'"assets?"\s*:\s*\{': "VoTT's own JSON; in VoTT, export as Pascal VOC",
    rb'"_via_|"shape_attributes"': "VIA's own JSON; in VIA, export as COCO",
    rb'^\W*\[.*"coordinates"': "Create ML's JSON; export as COCO, VOC or YOLO",
    rb'^\W*\[.*"score"': "a COCO results file; score it with `jrcnn eval --detections`",
}


def open_path(source: Path, images: Path | None, with_photos: bool) -> Dataset:
    suffix, yaml = source.suffix.lower(), None
    if source.is_dir() or suffix in (".yaml", ".yml"):
        yaml = _yaml_in(source) if source.is_dir() else read_yaml(source)
    elif suffix not in (".json", ".xml", ".data") and not CLASS_LISTS.fullmatch(source.name):
        mend = "unpack it" if suffix in (".zip", ".tar", ".gz") else "export as COCO, VOC or YOLO"
        raise InputError(f"{source}: not a file of labels; {mend}, and give the folder")
    home = yaml.root if yaml else source if source.is_dir() else source.parent
    # Photos and class lists lie beside a folder of labels.
    is_inner = not yaml and home.resolve().name.lower() in LABEL_FOLDERS
    around = Folder(home.resolve().parent if is_inner else home)
    photos = Folder(images) if images else around
    inner = (fold(home.resolve().name),) if is_inner else ()

    if source.is_file() and suffix == ".json":
        file = File(source.parent, inner, source.name)
        if not coco_files([file]):
            _refuse_project_format([file])
        return open_coco(source, [file], photos if with_photos else None)
    if source.is_file() and suffix == ".xml":
        return open_voc(source, [File(source.parent, inner, source.name)], around, photos)
    return _open_folder(source, around, inner, photos, yaml, with_photos)


def _open_folder(
    source: Path,
    around: Folder,
    inner: Words,
    photos: Folder,
    yaml: DataYaml | None,
    with_photos: bool,
) -> Dataset:
    """Reads the labels in the folder `inner` of `around`."""
    found = {
        "VOC": around.with_suffix(".xml"),
        "COCO": coco_files(around.with_suffix(".json")),
        "YOLO": label_files(around, photos),
    }
    found = {
        name: [f for f in files if f.words[: len(inner)] == inner] for name, files in found.items()
    }
    format = "YOLO" if found["YOLO"] and (yaml or source.is_file()) else _main_format(found, photos)
    if format == "VOC":
        dataset = open_voc(source, found[format], around, photos)
    elif format == "COCO":
        dataset = open_coco(source, found[format], photos if with_photos else None)
    elif format == "YOLO" and (yaml or _looks_like_yolo(found[format])):
        dataset = open_yolo(source, found[format], around, photos, yaml)
    else:
        raise _no_labels(source, around)
    return _noting_other_formats(dataset, found)


def _yaml_in(folder: Path) -> DataYaml | None:
    paths = sorted(p for p in folder.glob("[!.]*.*") if p.suffix.lower() in (".yaml", ".yml"))
    paths = [p for p in paths if p.stem.lower() == "data"] or [
        p for p in paths if re.search(rb"(?m)^names\s*:", _head(p))
    ]
    if len(paths) > 1:
        raise InputError(f"{folder} holds {some_of([p.name for p in paths])}; give one as the data")
    return read_yaml(paths[0]) if paths else None


def _main_format(found: dict[str, list[File]], photos: Folder) -> str | None:
    """The first that covers a fair share of the photos: the others are copies, or strays."""
    covered = {name: len(files) for name, files in found.items()}
    if found["COCO"] and (found["VOC"] or found["YOLO"]):
        covered["COCO"] = max(len(photos.photos.files), 2 * len(found["COCO"]) + 1)
    if not any(photos.photos.find(file.name) for file in found["YOLO"][:100]):
        covered["YOLO"] = min(covered["YOLO"], 1)  # any text file might be among these
    most = max(covered.values())
    return next((name for name, count in covered.items() if count and 2 * count >= most), None)


def _looks_like_yolo(files: list[File]) -> bool:
    sample = files[:: len(files) // 100 + 1]
    return any(re.match(rb"\W*\d[\d.]*([ \t,;]+[-\d.,e]+){4}", _head(f.path)) for f in sample)


def _noting_other_formats(dataset: Dataset, found: dict[str, list[File]]) -> Dataset:
    unread = [
        Problem(str(files[0].path), f"{name} labels, not read beside the {dataset.format} ones")
        for name, files in found.items()
        if files and name != dataset.format and (name != "YOLO" or _looks_like_yolo(files))
    ]
    return dataset.noting(unread)


def _no_labels(source: Path, around: Folder) -> InputError:
    files = around.with_suffix(".json")
    _refuse_project_format(files[:20])
    others = some_of([f.path for f in files + around.with_suffix(".csv", ".zip")], 3)
    return InputError(
        f"{source}: no VOC XML, COCO JSON or YOLO labels here; export them in one of these formats"
        + (f' (COCO JSON is UTF-8 and lists "images"; {others} is not that)' if others else "")
    )


def _refuse_project_format(files: list[File]) -> None:
    for file in files:
        head = _head(file.path)
        for pattern, message in PROJECT_FORMATS.items():
            if re.search(pattern, head, re.DOTALL):
                raise InputError(f"{file.path}: {message}")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8192)
