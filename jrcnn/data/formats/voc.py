"""PASCAL VOC: an XML file for each photo, and lists of ids in `ImageSets/Main`."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from jrcnn.data.dataset import Dataset
from jrcnn.data.folders import File, Folder
from jrcnn.data.formats.label_files import LabelFiles, Labels, top_level_lists
from jrcnn.data.records import order_corners
from jrcnn.data.text import check_size
from jrcnn.errors import InputError

ORIGIN = np.array([1.0, 1, 0, 0])
FLAGS = {"": False, "false": False, "no": False, "unspecified": False, "true": True, "yes": True}


def open_voc(source: Path, files: Sequence[File], around: Folder, photos: Folder) -> Dataset:
    lists = [
        file
        for file in around.with_suffix(".txt")
        if file.words[-2:] == ("imagesets", "main") or file.words[-1:] == ("imagesets",)
    ]
    labelled = LabelFiles(files, photos, read_annotation)
    splits = labelled.listed_splits(lists or top_level_lists(around)) or labelled.folder_splits()
    return labelled.dataset(source, "VOC", splits)


def from_voc_pixels(boxes: np.ndarray) -> np.ndarray:
    """1-based inclusive pixels become continuous boxes, whose IoU is the devkit's "+1" IoU."""
    return boxes - ORIGIN


def to_voc_pixels(boxes: np.ndarray) -> np.ndarray:
    return boxes + ORIGIN


def read_annotation(file: File) -> Labels:
    path = file.path
    check_size(path, "it should describe one photo, so export as PASCAL VOC")
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not valid XML ({error}); export it again, as UTF-8") from error
    for element in root.iter():
        if not element.tag.islower() or "}" in element.tag:
            element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "annotations":
        raise InputError(f"{path}: CVAT's own XML; in CVAT, export as COCO 1.0 or PASCAL VOC 1.1")
    if root.tag != "annotation":
        raise InputError(f"{path}: starts with <{root.tag:.40}>, not <annotation>; export as VOC")

    objects = []
    for number, element in enumerate(root.findall("object"), 1):
        try:
            objects.append((_name(element), _box(element), _difficult(element)))
        except ValueError as error:
            raise InputError(f"{path}: object {number} {error}; mend or delete it") from error
    names, boxes, difficult = zip(*objects, strict=True) if objects else ((), (), ())
    return Labels(
        boxes=from_voc_pixels(order_corners(np.array(boxes, float))),
        reversed=any(x1 > x2 or y1 > y2 for x1, y1, x2, y2 in boxes),
        names=names,
        difficult=np.array(difficult, bool),
        size=_size(root),
        photo_names=(root.findtext("filename", ""), root.findtext("path", "")),
    )


def _name(element: ElementTree.Element) -> str:
    if name := element.findtext("name", "").strip():
        return name
    raise ValueError("has no <name>")


def _box(element: ElementTree.Element) -> list[float]:
    box = element.find("bndbox")
    if box is None:
        raise ValueError("has no <bndbox>")
    return [_number(box, tag) for tag in ("xmin", "ymin", "xmax", "ymax")]


def _difficult(element: ElementTree.Element) -> bool:
    text = element.findtext("difficult", "").strip().lower()
    return FLAGS[text] if text in FLAGS else _number(element, "difficult") != 0


def _size(root: ElementTree.Element) -> tuple[int, int] | None:
    try:
        [size] = root.findall("size")
        return round(_number(size, "height")), round(_number(size, "width"))
    except ValueError:
        return None  # it is only a hint: the photo knows its size


def _number(parent: ElementTree.Element, tag: str) -> float:
    text = parent.findtext(tag, "")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e9:
        raise ValueError(f"has <{tag}> {text[:20]!r}, where a number such as 12 or 12.5 belongs")
    return value
