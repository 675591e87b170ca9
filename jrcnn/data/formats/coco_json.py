"""COCO's JSON: its fields, its ids and its boxes."""

import codecs
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jrcnn.data.text import MAX_DATASET_BYTES, check_size
from jrcnn.errors import InputError

Id = int | float | str  # 7, 7.0 and "7" are one id


class Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str
    height: float | None = None
    width: float | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id | None = None
    bbox: tuple[float | None, ...] | None = None
    area: float | None = None
    iscrowd: bool | None = None


class Category(msgspec.Struct, gc=False):
    id: Id
    name: str | int


class Contents(msgspec.Struct):
    """What is not declared, such as outlines, is skipped without being built."""

    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] = []


def read_json(path: Path, kind: Any, mend: str) -> Any:
    try:
        with _mapped(path) as data:
            start = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
            with memoryview(data)[start:] as text:
                return msgspec.json.decode(text, type=kind, strict=False)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{path}: its lists or objects are nested too deeply; {mend}") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{path}: {error}; {mend}") from error


def id_key(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"[0-9]{1,40}", value) else value


def from_coco_boxes(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)


def to_coco_boxes(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def look_up(table: dict[Any, int], ids: list[Id | None]) -> np.ndarray:
    """What `table`, whose keys are from `id_key`, holds for each id; or -1."""
    known = {raw: table.get(id_key(raw), -1) for raw in set(ids)}
    return np.fromiter(map(known.__getitem__, ids), int, len(ids))


def lists_images(path: Path) -> bool:
    with _mapped(path) as data:
        is_object = data[:1000].removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
        return is_object and data.find(b'"images"') >= 0


@contextmanager
def _mapped(path: Path) -> Iterator[Any]:
    check_size(path, "split it into several files", MAX_DATASET_BYTES)
    if not path.stat().st_size:
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
