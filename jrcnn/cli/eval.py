"""`jrcnn eval`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro
from tqdm import tqdm

import jrcnn
from jrcnn.config import DataConfig, InferencePrecision
from jrcnn.data.photos import load_record_photo, measure_photos
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import Record, class_names
from jrcnn.data.sources import read_records
from jrcnn.errors import InputError
from jrcnn.evaluation.result_files import evaluate_result_files
from jrcnn.evaluation.voc import Metric, Scores, evaluate
from jrcnn.training.workdir import RUN_FILE, read_run


@dataclass(frozen=True)
class Flags:
    """Scores a model, or VOC result files, by average precision at IoU > 0.5."""

    model: tyro.conf.Positional[Path | None] = None
    """A work directory, or its model.safetensors."""
    detections: Path | None = None
    """Instead of a model: a folder of result files, one for each class."""
    data: str | None = None
    """The data set. For a work directory, the default is its run's."""
    split: str | None = None
    """A name, a+b or a file of ids. The default is the run's validation split, or else test."""
    metric: Metric = "voc07"
    """11-point (voc07) or all-point (voc) AP."""
    precision: InferencePrecision = "float32"
    json: bool = False
    """Print only JSON."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, prog="jrcnn eval", args=argv, config=(tyro.conf.FlagCreatePairsOff,))
    if flags.model and not flags.detections:
        records = _records(flags)
        scores = _evaluate_model(flags.model, records, flags)
    elif flags.detections and not flags.model:
        records = _records(flags)
        scores = evaluate_result_files(flags.detections.expanduser(), records, flags.metric)
    else:
        raise InputError("give either a MODEL or --detections=PATH")

    scored = tuple(scores.per_class)
    not_scored = class_names(records, known=scored)[len(scored) :]
    if flags.json:
        extras = {"metric": flags.metric, "images": len(records), "not_scored": not_scored}
        print(json.dumps(scores._asdict() | extras))
        return
    width = max(map(len, [*scored, "mAP"]))
    for name, ap in scores.per_class.items():
        print(f"{name:{width}}  {ap:.4f}")
    print(f"{'mAP':{width}}  {scores.map:.4f}  ({flags.metric}, {len(records)} photos)")
    if not_scored:
        print(f"not scored (no result file, or only difficult boxes): {', '.join(not_scored)}")


def _records(flags: Flags) -> list[Record]:
    source, split = flags.data, DataConfig.val_split
    if flags.model and (flags.model / RUN_FILE).exists():
        run = read_run(flags.model)["data"]
        if source is None or Path(source).resolve() == Path(run["source"]).resolve():
            source, split = run["source"], run["val_split"]
    if source is None:
        raise InputError("no data set, and no run's directory to take it from; pass --data=PATH")
    if records := read_records(source, flags.split or split):
        return records
    raise InputError("the split is none; pass the --split to score")


def _evaluate_model(model: Path, records: list[Record], flags: Flags) -> Scores:
    records = measure_photos(records)
    detector = jrcnn.load(model, flags.precision)
    # As arrays, so that an EXIF rotation which the annotation rules out is not applied after all.
    found = detector.stream(map(np.asarray, prefetch(load_record_photo, records)))
    progress = tqdm(found, "scoring", len(records), leave=False, unit="photo", disable=None)
    return evaluate(records, list(progress), detector.classes, flags.metric)
