"""Everything about a run that can be known, and can fail, before its first step."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax

from jrcnn.config import Config, TrainConfig, as_json
from jrcnn.data.batches import BatchLoader
from jrcnn.data.dataset import each_once
from jrcnn.data.fitting import resized_boxes
from jrcnn.data.inspection import inspect, problems_of, summarize, usable
from jrcnn.data.partition import blaming, partition
from jrcnn.data.records import Record, class_names
from jrcnn.data.resizing import Resize
from jrcnn.data.sources import absolute, open_dataset
from jrcnn.errors import InputError, some_of
from jrcnn.evaluation.scores import has_boxes_to_find
from jrcnn.inference.published import PUBLISHED
from jrcnn.model.faster_rcnn import FasterRCNN
from jrcnn.model.parameters import begins_with, param_shapes
from jrcnn.training.choices import Choices, anchor_advice, apply, choose

MAX_PHOTOS_BETWEEN_VALIDATIONS = 10_000


@dataclass(frozen=True)
class Plan:
    """A config, with what it leaves open filled in from the data and the devices."""

    config: Config
    chosen: Choices
    model: FasterRCNN
    resize: Resize
    classes: tuple[str, ...]
    train_data: BatchLoader
    val_data: BatchLoader | None
    digest: str  # of the training labels
    num_devices: int
    batch_size: int
    steps: int
    notes: list[str]

    @property
    def eval_every(self) -> int:
        """Four times a run, unless that would take more than a tenth of its time."""
        photos = self.steps * self.batch_size
        affordable = photos // (5 * len(self.val_data.records)) if self.val_data else 1
        count = max(min(affordable, 4), math.ceil(photos / MAX_PHOTOS_BETWEEN_VALIDATIONS))
        return self.config.train.eval_every or math.ceil(self.steps / count)

    def identity(self) -> dict[str, Any]:
        """What `run.json` holds."""
        data, train = self.config.data, self.config.train
        data = replace(
            data,
            source=absolute(str(data.source)),
            images=data.images and absolute(data.images),
            train_split=_absolute_split(data.train_split),
            val_split=_absolute_split(data.val_split),
        )
        init = train.init and (train.init if train.init in PUBLISHED else _resolved(train.init))
        config = as_json(
            Config(data, self.config.model, replace(train, steps=self.steps, init=init))
        )
        return {**config, "classes": self.classes, "photos": self.digest, "chosen": self.chosen}

    def describe(self) -> Iterator[str]:
        val = len(self.val_data.records) if self.val_data else "no"
        yield (
            f"{len(self.train_data.records)} training photos and {val} validation photos; "
            f"{len(self.classes)} classes: {some_of(self.classes)}"
        )
        yield from self.notes
        chosen = [f"{name}={value}".replace(" ", "") for name, value in self.chosen.items()]
        chosen.append(f"room for {self.train_data.max_boxes} boxes a photo")
        yield f"chosen: {', '.join(chosen)}"
        yield (
            f"{self.steps} steps of batch {self.batch_size} on {self.num_devices} device(s); "
            f"canvases to compile for: {len(set(self.train_data.canvases))}"
        )


def make_plan(config: Config, num_devices: int, earlier: Choices | None = None) -> Plan:
    """`earlier` holds the choices of the run that is being resumed."""
    data = config.data
    _check_batch(config.train, num_devices)
    if data.source is None:
        raise InputError("no data set; pass --data=FOLDER, or set data.source in the config")
    dataset = open_dataset(data.source, data.images)
    splits = partition(dataset, data.train_split, data.val_split)
    every_train, every_val = inspect(splits.train), inspect(splits.val)
    with blaming("train_split"):
        train = usable(every_train)
        boxes = resized_boxes(train, Resize.from_config(data))
        if not len(boxes):
            raise InputError("it holds no boxes, or only difficult ones; choose another split")
    with blaming("val_split", " (none trains without validation)"):
        val = usable(every_val)
        if val and not has_boxes_to_find(val):
            raise InputError("it holds no boxes, or only difficult ones; choose another split")

    # From the labels alone, so that a run can be resumed after a photo has been lost.
    classes, digest = class_names(splits.train), _digest(splits.train)
    chosen = choose(config, train, boxes, len(classes), num_devices, earlier or {})
    config = apply(config, chosen)
    batch_size = config.train.batch_size or num_devices
    if jax.process_count() == 1:  # a resumed run's batch may not divide among today's devices
        num_devices = math.gcd(num_devices, batch_size // config.train.accumulate)
    _check_batch(config.train, num_devices)
    every = each_once(every_train + every_val)
    notes = [*splits.notes, *summarize(problems_of(every) + dataset.problems(every))]
    notes += anchor_advice(config, boxes)
    if unseen := class_names(val, known=classes)[len(classes) :]:
        notes.append(f"only in validation, where they will score 0: {some_of(unseen)}")
    model = FasterRCNN(config.model, len(classes), config.train.precision)
    _check_frozen(config.train, model)
    resize = Resize.from_config(data, model.backbone.size_divisor)
    return Plan(
        config=config,
        chosen=chosen,
        model=model,
        resize=resize,
        classes=classes,
        train_data=BatchLoader(train, classes, resize),
        val_data=BatchLoader(val, classes, resize) if val else None,
        digest=digest,
        num_devices=num_devices,
        batch_size=batch_size,
        steps=config.train.steps or math.ceil((config.train.images or 0) / batch_size),
        notes=notes,
    )


def _check_batch(train: TrainConfig, num_devices: int) -> None:
    if train.batch_size and train.batch_size % (num_devices * train.accumulate):
        parts = f" times train.accumulate ({train.accumulate})" if train.accumulate > 1 else ""
        raise InputError(
            f"train.batch_size is {train.batch_size}; make it a multiple of the {num_devices} "
            f"devices{parts}"
        )


def _check_frozen(train: TrainConfig, model: FasterRCNN) -> None:
    for start in train.frozen_starts:
        shapes = param_shapes(model)
        if not any(begins_with(path, start) for path in shapes):
            layers = dict.fromkeys(path.rpartition("/")[0] for path in shapes)
            raise InputError(
                f"train.frozen: no path in {model.backbone.name} begins with {start}; "
                f"its layers are {some_of(list(layers), limit=20)}"
            )


def _resolved(path: str) -> str:
    return str(Path(path).expanduser().resolve())


def _absolute_split(split: str) -> str:
    return absolute(split) if Path(split).is_file() else split


def _digest(records: Sequence[Record]) -> str:
    digest = hashlib.sha256()
    for r in records:
        digest.update(f"{r.id}\n{'/'.join(r.names)}\n".encode(errors="replace"))
        digest.update(r.boxes.astype("<f4").tobytes() + r.difficult.tobytes())
    return f"{len(records)} with labels {digest.hexdigest()[:12]}"
