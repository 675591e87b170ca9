"""Everything about a run that can be known, and can fail, before its first step."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from jrcnn.config import Config
from jrcnn.data.batches import BatchLoader
from jrcnn.data.records import Record, class_names
from jrcnn.data.resizing import Resize
from jrcnn.data.sources import absolute_source, fetch_source, read_records
from jrcnn.errors import InputError, some_of
from jrcnn.model.detections import USUAL_MAX_DETECTIONS
from jrcnn.model.faster_rcnn import FasterRCNN

PHOTOS_BETWEEN_VALIDATIONS = 10_000


@dataclass(frozen=True)
class Plan:
    """A config, with what it leaves open filled in from the data and the devices."""

    config: Config
    model: FasterRCNN
    resize: Resize
    classes: tuple[str, ...]
    train_data: BatchLoader
    val_data: BatchLoader | None
    batch_size: int
    steps: int
    eval_every: int

    def identity(self) -> dict[str, Any]:
        """What `run.json` holds."""
        data = self.config.data
        split = Path(data.val_split)
        data = replace(
            data,
            source=absolute_source(str(data.source)),
            val_split=str(split.resolve()) if split.is_file() else data.val_split,
        )
        train = replace(self.config.train, steps=self.steps, batch_size=self.batch_size)
        config = asdict(Config(data, self.model.config, train))
        return {**config, "classes": self.classes, "photos": _digest(self.train_data.records)}

    def describe(self) -> str:
        val = len(self.val_data.records) if self.val_data else "no"
        lines = [
            f"{len(self.train_data.records)} training photos and {val} validation photos; "
            f"{len(self.classes)} classes: {some_of(self.classes)}",
            f"{self.steps} steps of batch {self.batch_size}; canvases to compile for: "
            f"{len(set(self.train_data.canvases))}",
        ]
        if ids := self.train_data.with_empty_boxes():
            lines.append(f"boxes of one pixel or less are left out of training, in {some_of(ids)}")
        return "\n".join(lines)


def make_plan(config: Config, num_devices: int) -> Plan:
    data, train = config.data, config.train
    batch_size = train.batch_size or num_devices
    if batch_size % num_devices:
        raise InputError(
            f"train.batch_size is {batch_size}; make it a multiple of the {num_devices} devices"
        )
    if data.source is None:
        raise InputError("no data set; pass --data=FOLDER, or set data.source in the config")
    splits = [split for split in (data.train_split, data.val_split) if split.lower() != "none"]
    fetch_source(data.source, "+".join(splits) or "none")
    resize = Resize.from_config(data)
    with _blaming("train_split"):
        records = _with_boxes(read_records(data.source, data.train_split))
        classes = class_names(records)
        train_data = BatchLoader(records, classes, resize)
    with _blaming("val_split", " (none trains without validation)"):
        records = read_records(data.source, data.val_split)
        val_data = BatchLoader(_with_boxes(records), classes, resize) if records else None

    limit = config.model.max_detections or max(USUAL_MAX_DETECTIONS, 2 * train_data.max_boxes)
    return Plan(
        config=config,
        model=FasterRCNN(
            replace(config.model, max_detections=limit), len(classes), train.precision
        ),
        resize=resize,
        classes=classes,
        train_data=train_data,
        val_data=val_data,
        batch_size=batch_size,
        steps=train.steps or math.ceil(train.images / batch_size),
        eval_every=train.eval_every or math.ceil(PHOTOS_BETWEEN_VALIDATIONS / batch_size),
    )


@contextmanager
def _blaming(field: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"data.{field}: {error}{hint}") from error


def _with_boxes(records: list[Record]) -> list[Record]:
    if all(record.difficult.all() for record in records):
        raise InputError("it holds no boxes, or only difficult ones; choose another split")
    return records


def _digest(records: Sequence[Record]) -> str:
    digest = hashlib.sha256()
    for r in records:
        digest.update(f"{r.id}\n{'/'.join(r.names)}\n".encode(errors="surrogateescape"))
        digest.update(r.boxes.tobytes() + r.difficult.tobytes())
    return f"{len(records)} with labels {digest.hexdigest()[:12]}"
