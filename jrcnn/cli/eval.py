"""`jrcnn eval`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tyro
from tqdm import tqdm

import jrcnn
from jrcnn.cli.flags import parse_flags
from jrcnn.config import DataConfig, InferencePrecision, Metric
from jrcnn.data.inspection import inspect, problems_of, summarize, usable
from jrcnn.data.partition import AUTO, partition
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import Record, class_names
from jrcnn.data.sources import absolute, open_dataset
from jrcnn.data.stand_ins import RecordPhotos
from jrcnn.errors import InputError
from jrcnn.evaluation.results import Format, check_output, score_results, write_results
from jrcnn.evaluation.scores import Scores, evaluate, has_boxes_to_find
from jrcnn.messages import say
from jrcnn.training.workdir import RUN_FILE, read_run


@dataclass(frozen=True)
class Flags:
    """Scores a model, or result files, by average precision."""

    model: tyro.conf.Positional[Path | None] = None
    """A work directory, or a model file."""
    detections: Path | None = None
    """Instead of a model: a COCO results file, or a folder of VOC result files."""
    data: str | None = None
    """The data set. For a model in a work directory, the default is its run's."""
    images: str | None = None
    """The folder of photos, if they are not with the labels."""
    split: str | None = None
    """A name, a+b or a file of ids. The default is the run's validation, or test, val or all."""
    metric: Metric | None = None
    """11-point (voc07) or all-point (voc) AP, or coco. The default is the run's, or voc07."""
    output: Path | None = None
    """A new file or folder for the model's detections."""
    format: Format | None = None
    """Of the output. The default is coco for a .json file, and otherwise voc."""
    precision: InferencePrecision = "float32"
    json: bool = False
    """Print only JSON."""


def main(argv: Sequence[str]) -> None:
    flags = parse_flags(Flags, "eval", argv)
    if bool(flags.model) == bool(flags.detections):
        raise InputError("give either a MODEL or --detections=PATH")
    if (flags.output and not flags.model) or (flags.format and not flags.output):
        raise InputError("writing results needs a MODEL and --output=PATH")
    data, split = _data_and_split(flags)
    every = _read(data, split, with_photos=bool(flags.model))
    records, metric = usable(every), flags.metric or data.metric
    for line in summarize(problem for problem in problems_of(every) if problem.left_out):
        say(line)
    if flags.model:
        scores = _run_model(flags.model, records, metric, flags, Path(str(data.source)))
    elif flags.detections:
        scores = score_results(flags.detections.expanduser(), records, metric)
    if scores is None:
        say("these photos have no boxes to score against")
    else:
        _print(scores, records, metric, len(every) - len(records), flags.json)


def _data_and_split(flags: Flags) -> tuple[DataConfig, str | None]:
    """The run's own, if the model is a run's and the data is that run's."""
    workdir = flags.model and (flags.model.parent if flags.model.is_file() else flags.model)
    if workdir and (workdir / RUN_FILE).exists():
        run = DataConfig(**read_run(workdir)["data"])
        if flags.data is None or absolute(flags.data) == run.source:
            return replace(run, images=flags.images or run.images), flags.split or run.val_split
    if flags.data is None:
        raise InputError("no data set, and no run's directory to take it from; pass --data=PATH")
    return DataConfig(flags.data, flags.images), flags.split


def _read(data: DataConfig, split: str | None, with_photos: bool) -> list[Record]:
    dataset = open_dataset(str(data.source), data.images, with_photos=with_photos)
    split = split or next(filter(dataset.has, ("test", "val")), "all")
    if split == AUTO or (split == "val" and not dataset.has(split)):
        records = partition(dataset, data.train_split, AUTO).val
    else:
        records = dataset.read(split)
    if not records:
        raise InputError("there are no validation photos; pass the --split to score")
    return inspect(records) if with_photos or any(r.relative for r in records) else records


def _run_model(
    model: Path, records: list[Record], metric: Metric, flags: Flags, source: Path
) -> Scores | None:
    if output := flags.output and flags.output.expanduser():
        if source.is_dir() and output.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{output} is inside the data set; choose another --output")
        format = flags.format or ("coco" if output.suffix.lower() == ".json" else "voc")
        check_output(output, format, records)
    detector, photos = jrcnn.load(model, flags.precision), RecordPhotos()
    # As arrays, so that an EXIF rotation which the annotation rules out is not applied after all.
    stream = detector.stream(np.asarray(photo) for photo, _ in prefetch(photos.load, records))
    found = list(tqdm(stream, "scoring", len(records), leave=False, unit="photo", disable=None))
    if output:
        write_results(output, format, records, found, detector.classes)
        say(f"wrote {output}")
        if not has_boxes_to_find(records):  # as on a challenge's test split
            return None
    return evaluate(records, found, detector.classes, metric)


def _print(
    scores: Scores, records: list[Record], metric: str, left_out: int, as_json: bool
) -> None:
    scored = tuple(scores.per_class)
    not_scored = class_names(records, known=scored)[len(scored) :]
    if as_json:
        counts = {"images": len(records), "left_out": left_out}
        print(json.dumps(scores.as_json() | counts | {"metric": metric, "not_scored": not_scored}))
        return
    rows = [*scores.per_class.items(), *(scores.stats or {}).items()]
    width = max(len(name) for name, _ in [*rows, ("mAP", 0)])
    for name, value in rows:
        print(f"{name:{width}}  {value:.4f}")
    print(f"{'mAP':{width}}  {scores.map:.4f}  ({metric}, {len(records)} photos)")
    if not_scored:
        print(f"not scored (no result file, or only difficult boxes): {', '.join(not_scored)}")
