"""One PASCAL VOC annotation file."""

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from jrcnn.data.records import Record
from jrcnn.errors import InputError

MAX_BYTES = 32 * 2**20  # about 100,000 objects
FLAGS = {"": False, "false": False, "no": False, "unspecified": False, "true": True, "yes": True}


def from_voc_pixels(boxes: np.ndarray) -> np.ndarray:
    """1-based inclusive pixels become continuous boxes, whose IoU is the devkit's "+1" IoU."""
    return boxes - np.array([1, 1, 0, 0], boxes.dtype)


def read_annotation(path: Path, image_id: str, image: Path) -> Record:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 20} MB; it should describe one photo")
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not valid XML ({error}); export it again, as UTF-8") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise InputError(f"{path}: starts with <{root.tag}>, not <annotation>; export as VOC XML")

    objects = []
    for number, element in enumerate(root.iterfind("object"), 1):
        try:
            objects.append((_name(element), _box(element), _difficult(element)))
        except ValueError as error:
            raise InputError(f"{path}: object {number} {error}; mend or delete it") from error
    names, boxes, difficult = zip(*objects, strict=True) if objects else ((), (), ())
    corners = from_voc_pixels(np.array(boxes, np.float32).reshape(-1, 4))
    return Record(image_id, image, _size(root), corners, names, np.array(difficult, bool))


def _name(element: ElementTree.Element) -> str:
    if name := element.findtext("name", "").strip():
        return name
    raise ValueError("has no <name>")


def _box(element: ElementTree.Element) -> tuple[float, ...]:
    box = element.find("bndbox")
    if box is None:
        raise ValueError("has no <bndbox>")
    x1, y1, x2, y2 = (_number(box, tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
    return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)


def _difficult(element: ElementTree.Element) -> bool:
    text = element.findtext("difficult", "").strip().lower()
    return FLAGS[text] if text in FLAGS else _number(element, "difficult") != 0


def _size(root: ElementTree.Element) -> tuple[int, int] | None:
    try:
        return round(_number(root, "size/height")), round(_number(root, "size/width"))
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
