"""What a data set holds, what is wrong with it, and how well a config's anchors fit it."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from jrcnn.config import Config
from jrcnn.data.dataset import Dataset, each_once
from jrcnn.data.fitting import best_anchor_iou, fit_anchor_sizes, resized_boxes
from jrcnn.data.inspection import inspect, problems_of, trainable, usable
from jrcnn.data.partition import content_keys
from jrcnn.data.records import Problem, Record, class_names, labeller
from jrcnn.data.resizing import Resize
from jrcnn.data.sources import open_dataset
from jrcnn.data.splits import without_year
from jrcnn.errors import InputError
from jrcnn.model.anchors import all_sizes
from jrcnn.networks.backbones import backbone_of

PERCENTILES = {"min": 0, "5%": 5, "median": 50, "95%": 95, "max": 100}


def survey(config: Config) -> dict[str, Any]:
    """Over all splits. Counts are of the photos that can be used."""
    dataset = open_dataset(str(config.data.source), config.data.images)
    splits, problems = _read_splits(dataset)
    listed = [record for records in splits.values() for record in records]
    every = inspect(each_once([*listed, *(dataset.everything() if dataset.everything else ())]))
    records = [record for record in every if record.usable] or usable(every)
    by_key = {record.photo_name: record for record in records}
    splits = {
        name: [by_key[r.photo_name] for r in each_once(group) if r.photo_name in by_key]
        for name, group in splits.items()
    }
    shared = _shared(splits)
    problems += problems_of(every) + dataset.problems(every) + _in_no_split(records, splits)
    problems += [
        Problem(image_id, f"in both {' and '.join(pair['splits'])}")
        for pair in shared
        for image_id in pair["ids"]
    ]
    return {
        "format": dataset.format,
        **_counts(records),
        "classes": class_names(records),
        "splits": {name: _counts(group) for name, group in splits.items()},
        "per_class": _per_class(records),
        "shared": shared,
        **_sizes_and_anchors(records, config),
        "problems": [problem._asdict() for problem in problems],
    }


def _read_splits(dataset: Dataset) -> tuple[dict[str, list[Record]], list[Problem]]:
    splits, errors = {}, []
    for name in dataset.split_names:
        try:
            splits[name] = dataset.splits[name]()
        except InputError as error:
            errors.append(error)
    if errors and not any(splits.values()):
        raise errors[0]
    return splits, [Problem(dataset.source, "unreadable split", str(e), True) for e in errors]


def _counts(records: Sequence[Record]) -> dict[str, int]:
    return {"images": len(records), "boxes": sum(len(record.names) for record in records)}


def _per_class(records: Sequence[Record]) -> dict[str, dict[str, int]]:
    classes = class_names(records)
    labels = [labels.tolist() for labels in map(labeller(classes), (r.names for r in records))]
    boxes = Counter(label for each in labels for label in each)
    images = Counter(label for each in labels for label in set(each))
    return {name: {"images": images[i], "boxes": boxes[i]} for i, name in enumerate(classes)}


def _shared(splits: dict[str, list[Record]]) -> list[dict[str, Any]]:
    """One file or copies of it. That trainval holds train and val is no fault."""
    keys, shared = content_keys(list(splits.values())), []
    for a, b in combinations(splits, 2):
        if sorted(map(without_year, (a, b))) in (["train", "trainval"], ["trainval", "val"]):
            continue
        in_b = {keys[record.photo_name] for record in splits[b]}
        if ids := [record.id for record in splits[a] if keys[record.photo_name] in in_b]:
            shared.append({"splits": [a, b], "count": len(ids), "ids": ids})
    return shared


def _in_no_split(records: Sequence[Record], splits: dict[str, list[Record]]) -> list[Problem]:
    placed = {record for group in splits.values() for record in group}
    return [Problem(r.file, "in no split") for r in records if splits and r not in placed]


def _sizes_and_anchors(records: Sequence[Record], config: Config) -> dict[str, Any]:
    boxes = resized_boxes(records, Resize.from_config(config.data))
    if not len(boxes):
        return {"box_sizes": None, "anchors": None}
    model, strides = config.model, backbone_of(config.model.backbone).strides
    sizes = all_sizes(model) if model.anchor_sizes else fit_anchor_sizes(boxes, strides)
    iou = best_anchor_iou(boxes, sizes, model.anchor_ratios, strides)
    own = np.concatenate([record.boxes[trainable(record)] for record in records])
    sides = np.percentile(np.sqrt((own[:, 2:] - own[:, :2]).prod(1)), list(PERCENTILES.values()))
    return {
        "box_sizes": dict(zip(PERCENTILES, sides.round(1).tolist(), strict=True)),
        "anchors": {
            "sizes": sizes,
            "short_side": config.data.short_side,
            "boxes": len(boxes),
            "matched": int((iou >= 0.5).sum()),
            "matched_closely": int((iou >= 0.7).sum()),
        },
    }
