"""COCO: one JSON file for each split."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jrcnn.data.dataset import Dataset
from jrcnn.data.folders import File, Folder
from jrcnn.data.formats.coco_json import (
    Contents,
    Image,
    from_coco_boxes,
    id_key,
    lists_images,
    look_up,
    read_json,
)
from jrcnn.data.records import (
    BAD_LABELS,
    MAX_BOXES,
    REVERSED,
    TOO_MANY_BOXES,
    Problem,
    Record,
    order_corners,
)
from jrcnn.data.splits import split_in, split_of_folder
from jrcnn.errors import InputError, some_of

NO_BOX = (np.nan,) * 4


def coco_files(files: Sequence[File]) -> list[File]:
    """Beside a release's instances lie its captions and keypoints, which list images too."""
    instances = [file for file in files if file.name.lower().startswith("instances")]
    return instances or [f for f in files if ".coco." in f.name.lower() or lists_images(f.path)]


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


class Columns(NamedTuple):
    """A row for each annotation."""

    owners: np.ndarray  # its image's place in the file, or -1
    names: np.ndarray
    boxes: np.ndarray
    areas: np.ndarray
    crowd: np.ndarray
    is_bad: np.ndarray
    is_reversed: np.ndarray


def _read_file(file: File, photos: Folder | None, strays: list[Problem]) -> list[Record]:
    contents = read_json(
        file.path, Contents, "export it again as COCO JSON, in UTF-8 and without NaN"
    )
    columns, path = _columns(str(file), contents), str(file)
    if ids := [
        repr(contents.annotations[i].image_id)[:40] for i in np.flatnonzero(columns.owners < 0)
    ]:
        strays.append(
            Problem(path, "boxes of unknown image ids, left out", f"{path}: {some_of(ids)}")
        )
    records = list(_records(file, contents, columns, photos))
    if repeated := [photo for photo, n in Counter(r.image for r in records).items() if n > 1]:
        raise InputError(f"{path}: several image ids for {some_of(repeated)}; keep one of each")
    return records


def _columns(path: str, contents: Contents) -> Columns:
    rows, names = contents.annotations, [str(c.name).strip() for c in contents.categories]
    places = _by_id(path, "image", contents.images, range(len(contents.images)))
    names_by_id = _by_id(path, "category", contents.categories, names)
    labels = look_up({key: i for i, key in enumerate(names_by_id)}, [a.category_id for a in rows])
    names = [*names_by_id.values(), ""]

    # A fifth number is a rotation, which these boxes cannot hold.
    given = [a.bbox if a.bbox and len(a.bbox) == 4 else NO_BOX for a in rows]
    boxes = np.fromiter(chain.from_iterable(given), float, 4 * len(rows)).reshape(-1, 4)
    boxes[~(abs(boxes) < 1e9)] = np.nan
    areas = np.fromiter([a.area for a in rows], float, len(rows))
    return Columns(
        owners=look_up(places, [a.image_id for a in rows]),
        names=np.array(names, object)[labels],
        boxes=order_corners(from_coco_boxes(boxes)),
        areas=np.where(areas >= 0, areas, abs(boxes[:, 2] * boxes[:, 3])),
        crowd=np.fromiter([a.iscrowd for a in rows], bool, len(rows)),
        is_bad=np.isnan(boxes @ np.ones(4)) | (np.array(names) == "")[labels],
        is_reversed=(boxes[:, 2] < 0) | (boxes[:, 3] < 0),
    )


def _records(
    file: File, contents: Contents, columns: Columns, photos: Folder | None
) -> Iterator[Record]:
    images, owners = contents.images, columns.owners
    bad, reversed_ = (set(owners[mask].tolist()) for mask in (columns.is_bad, columns.is_reversed))
    order = np.argsort(owners, kind="stable")
    ends = np.searchsorted(owners[order], np.arange(len(images) + 1)).tolist()
    boxes, areas, crowd = (x.take(order, 0) for x in (columns.boxes, columns.areas, columns.crowd))
    names = tuple(columns.names[order].tolist())
    categories = {category.id: str(category.name).strip() for category in contents.categories}
    near, path, folder = (
        (*file.words, *filter(None, [_folder_of_split(file)])),
        str(file),
        str(file.folder),
    )

    for i, (image, image_id) in enumerate(zip(images, _record_ids(images), strict=True)):
        rows, where = slice(ends[i], ends[i + 1]), f"{path}, image {image.file_name:.200}"
        found = photos.photos.find_in_split(image.file_name, near) if photos else []
        photo = str(found[0]) if len(found) == 1 else f"{folder}/{image.file_name}"
        if cause := _fault(found, i in bad, ends[i + 1] - ends[i]):
            problem = Problem(where, BAD_LABELS, f"{where}: {cause}", left_out=True)
            yield Record.empty(image_id, photo, where, problem)
            continue
        yield Record(
            id=image_id,
            image=photo,
            size=_size(image),
            boxes=boxes[rows],
            names=names[rows],
            difficult=(is_crowd := crowd[rows]),
            file=where,
            problems=(Problem(where, REVERSED),) if i in reversed_ else (),
            own_id=image.id,
            categories=categories,
            crowd=is_crowd,
            areas=areas[rows],
        )


def _fault(photos: list[File], has_bad_annotation: bool, count: int) -> str | None:
    if len(photos) > 1:
        return f"could be {some_of(photos)}; move one away"
    if has_bad_annotation:
        return "each annotation needs a listed category_id, and a bbox of 4 numbers"
    return TOO_MANY_BOXES if count > MAX_BOXES else None


def _by_id(path: str, kind: str, items: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for item, value in zip(items, values, strict=True):
        if found.setdefault(id_key(item.id), value) != value:
            raise InputError(f"{path}: {kind} id {item.id!r:.40} stands twice; make ids unique")
    return found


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
