"""COCO's results file: a JSON list of `image_id`, `category_id`, `bbox` and `score`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jrcnn.data.formats.coco_json import Id, from_coco_boxes, id_key, read_json, to_coco_boxes
from jrcnn.data.records import Prediction, Record, class_names, labeller
from jrcnn.errors import InputError, some_of
from jrcnn.evaluation.ids import places_of


class Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float


def read_coco_results(path: Path, records: Sequence[Record]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Rows of place in `records`, label, score and box; and the classes."""
    results = read_json(path, list[Result], "give a list of image_id, category_id, bbox and score")
    places = {id_key(image_id): place for place, image_id in enumerate(image_ids(records))}
    names = {id_key(key): name for key, name in own_categories(records).items()}
    classes = class_names(records)
    labels = dict(zip(names, labeller(classes)(list(names.values())).tolist(), strict=True))
    columns = []
    for field, known in (("image_id", places), ("category_id", labels)):
        keys = [id_key(getattr(result, field)) for result in results]
        if unknown := [repr(key)[:40] for key in dict.fromkeys(keys) if key not in known]:
            raise InputError(
                f"{path}: the split has no {field} {some_of(unknown)}; pass the --data and --split "
                "that these results are for"
            )
        columns.append([known[key] for key in keys])
    numbers = np.array([(result.score, *result.bbox) for result in results]).reshape(-1, 5)
    if not (abs(numbers) < 1e30).all():
        raise InputError(f"{path}: a score or a bbox is not finite; remove that result")
    table = np.column_stack([*columns, numbers[:, 0], from_coco_boxes(numbers[:, 1:])])
    return table[table[:, 1] >= 0], classes  # a class with no box here has no AP


def coco_results(records: Sequence[Record], predictions: Sequence[Prediction]) -> bytes:
    """With the data set's own ids. A class that it has no id for is left out."""
    ids = category_ids(own_categories(records))
    results = []
    for image_id, found in zip(image_ids(records), predictions, strict=True):
        boxes = to_coco_boxes(found.boxes.astype(float)).round(3).tolist()
        for name, box, score in zip(found.names, boxes, found.scores.tolist(), strict=True):
            if name.casefold() in ids:
                results.append(Result(image_id, ids[name.casefold()], box, score))
    return msgspec.json.encode(results)


def image_ids(records: Sequence[Record]) -> list[Any]:
    ids = [record.id if record.own_id is None else record.own_id for record in records]
    places_of(list(map(id_key, ids)))
    return ids


def own_categories(records: Sequence[Record]) -> dict[Any, str]:
    """The data set's id for each class. VOC has none: its classes count from 1, alphabetically."""
    found: dict[Any, str] = {}
    for table in {id(r.categories): r.categories for r in records if r.categories}.values():
        for key, name in table.items():
            if found.setdefault(key, name).casefold() != name.casefold():
                raise InputError(
                    f"class {key} is both {found[key]} and {name}; take each part alone"
                )
    return found or dict(enumerate(class_names(records), 1))


def category_ids(categories: dict[Any, str]) -> dict[str, Any]:
    """Of two ids for one name, the last: Roboflow's first is a group that no box belongs to."""
    return {name.casefold(): key for key, name in categories.items()}
