"""COCO: one JSON file for each split."""

import codecs
import mmap
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jrcnn.data.dataset import Dataset
from jrcnn.data.folders import File, Folder, Words
from jrcnn.data.records import BAD_LABELS, MAX_BOXES, REVERSED, Problem, Record, order_corners
from jrcnn.data.splits import split_in, split_of_folder
from jrcnn.data.text import MAX_DATASET_BYTES, check_size
from jrcnn.errors import InputError, some_of

Id = int | float | str  # 7, 7.0 and "7" are one id
NO_BOX = (np.nan,) * 4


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


def coco_files(files: Sequence[File]) -> list[File]:
    """Those that list images. Beside a release's instances lie its captions and keypoints."""
    instances = [file for file in files if file.name.lower().startswith("instances")]
    return list(filter(_lists_images, instances)) or list(filter(_lists_images, files))


def open_coco(source: Path, files: Sequence[File], photos: Folder | None) -> Dataset:
    strays: list[Problem] = []

    @cache
    def read(*group: File) -> list[Record]:
        return [record for file in group for record in _read_file(file, photos, strays)]

    groups = defaultdict(list)
    for file in files:
        groups[_split_name(file)].append(file)
    splits = {name: partial(read, *group) for name, group in groups.items()}
    return Dataset(str(source), "COCO", splits, problems=lambda records: strays)


def read_json(path: Path, kind: Any, mend: str) -> Any:
    try:
        with _mapped(path) as data:
            start = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
            with memoryview(data)[start:] as text:
                return msgspec.json.decode(text, type=kind, strict=False)
    except InputError:
        raise
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}; {mend}") from error


def id_key(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"[0-9]{1,40}", value) else value


def from_coco_boxes(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)


def to_coco_boxes(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def _read_file(file: File, photos: Folder | None, strays: list[Problem]) -> list[Record]:
    path = str(file.path)
    contents = read_json(file.path, Contents, "export it again as COCO JSON, in UTF-8")
    images, annotations = contents.images, contents.annotations
    categories = {c.id: str(c.name).strip() for c in contents.categories}
    names_by_id = _by_id(
        path, "category", contents.categories, [str(c.name).strip() for c in contents.categories]
    )
    places = _by_id(path, "image", images, range(len(images)))

    owners = np.array([places.get(id_key(a.image_id), -1) for a in annotations], int)
    if ids := [repr(annotations[i].image_id)[:40] for i in np.flatnonzero(owners < 0)]:
        strays.append(
            Problem(path, "boxes of unknown image ids, left out", f"{path}: {some_of(ids)}")
        )
    order = np.argsort(owners, kind="stable")
    ends = np.searchsorted(owners[order], np.arange(len(images) + 1)).tolist()
    annotations = [annotations[i] for i in order.tolist()]
    names = tuple([names_by_id.get(id_key(a.category_id), "") for a in annotations])
    boxes, areas, crowd, is_reversed = _columns(annotations)
    is_bad = ~(abs(boxes) < 1e9).all(1) | np.array([not name for name in names], bool)
    bad, reversed_ = (set(owners[order][mask].tolist()) for mask in (is_bad, is_reversed))

    near = (*file.words, *filter(None, [_folder_of_split(file)]))
    records, ids = [], _record_ids(images)
    for i, image in enumerate(images):
        rows, where = slice(ends[i], ends[i + 1]), f"{path}, image {image.file_name:.200}"
        photo, cause = _photo(image.file_name, near, file.folder, photos)
        if i in bad:
            cause = "each annotation needs a listed category_id, and a bbox of 4 numbers"
        if rows.stop - rows.start > MAX_BOXES:
            cause = f"more than {MAX_BOXES:,} boxes; cut the photo into tiles"
        if cause:
            problem = Problem(where, BAD_LABELS, f"{where}: {cause}", left_out=True)
            records.append(Record.empty(ids[i], photo, where, problem))
            continue
        problems = (Problem(where, REVERSED),) if i in reversed_ else ()
        labels = boxes[rows], names[rows], crowd[rows], where, problems
        own = False, image.id, categories, crowd[rows], areas[rows]
        records.append(Record(ids[i], photo, _size(image), *labels, *own))
    if repeated := [p for p, n in Counter(str(r.image) for r in records).items() if n > 1]:
        raise InputError(f"{path}: several image ids for {some_of(repeated)}; keep one of each")
    return records


def _columns(annotations: Sequence[Annotation]) -> tuple[np.ndarray, ...]:
    """Boxes, areas, whether each is a crowd, and whether its corners were reversed."""
    # A fifth number is a rotation, which these boxes cannot hold.
    given = [a.bbox if a.bbox and len(a.bbox) == 4 else NO_BOX for a in annotations]
    boxes = np.array(given, float).reshape(-1, 4)
    boxes[~(abs(boxes) < 1e9)] = np.nan
    areas = np.array([a.area for a in annotations], float)
    areas = np.where(areas >= 0, areas, abs(boxes[:, 2] * boxes[:, 3]))
    crowd = np.array([bool(a.iscrowd) for a in annotations], bool)
    return order_corners(from_coco_boxes(boxes)), areas, crowd, (boxes[:, 2:] < 0).any(1)


def _by_id(path: str, kind: str, items: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for item, value in zip(items, values, strict=True):
        if found.setdefault(id_key(item.id), value) != value:
            raise InputError(f"{path}: {kind} id {item.id!r:.40} stands twice; make ids unique")
    return found


def _photo(name: str, near: Words, folder: Path, photos: Folder | None) -> tuple[Path, str]:
    """Its path, whether or not it is there, and why it cannot be used."""
    found = photos.photos.find_in_split(name, near) if photos else []
    if len(found) > 1:
        return folder / name, f"could be {some_of([f.path for f in found])}; move one away"
    return found[0].path if found else folder / name, ""


def _record_ids(images: Sequence[Image]) -> list[str]:
    """Each photo's name without its suffix; with its number too, where names repeat."""
    names = [image.file_name.replace("\\", "/").rpartition("/")[2] for image in images]
    stems = [name.rpartition(".")[0] or name for name in names]
    counts = Counter(stems)
    return [stem if counts[stem] == 1 else f"{stem}-{i}" for i, stem in enumerate(stems)]


def _size(image: Image) -> tuple[int, int] | None:
    height, width = image.height or 0, image.width or 0
    return (round(height), round(width)) if 0 < height < 1e9 and 0 < width < 1e9 else None


def _split_name(file: File) -> str:
    name = file.stem.lower().removeprefix("instances_")
    return split_in(name) or split_of_folder(file.words) or name


def _folder_of_split(file: File) -> str | None:
    """Where a release keeps the photos of `instances_val2017.json`: in `val2017`."""
    if split_of_folder(file.words) and not split_in(file.stem):
        return None
    year, _, name = _split_name(file).rpartition("/")
    return name + year


def _lists_images(file: File) -> bool:
    with _mapped(file.path) as data:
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
