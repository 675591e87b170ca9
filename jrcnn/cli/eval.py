"""`jrcnn eval`."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tyro
from tqdm import tqdm

from jrcnn.cli.flags import ModelFlags, parse_flags
from jrcnn.config import DataConfig, InferencePrecision, Metric
from jrcnn.data.inspection import inspect, problems_of, summarize, usable
from jrcnn.data.partition import AUTO, partition
from jrcnn.data.prefetch import prefetch
from jrcnn.data.records import Record, class_names
from jrcnn.data.sources import absolute, open_dataset
from jrcnn.data.stand_ins import RecordPhotos
from jrcnn.errors import InputError
from jrcnn.evaluation.analysis import proposal_ranks
from jrcnn.evaluation.results import Format, check_output, score_results, write_results
from jrcnn.evaluation.scores import Results, Scores, evaluate, has_boxes_to_find
from jrcnn.messages import say
from jrcnn.training.workdir import METRICS_FILE, read_rows, read_run, run_of
from jrcnn.visualization.pages import may_replace, replaceable

REPORT_FILE = "eval.html"


@dataclass(frozen=True)
class Flags(ModelFlags):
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
    report: Path | None = None
    """An HTML page of curves and errors. The default, for a run's model, is eval.html beside it."""
    score_threshold: float | None = None
    """Detections score above this. The default is the model's own."""
    precision: InferencePrecision = "float32"
    json: bool = False
    """Print only JSON."""


def main(argv: Sequence[str]) -> None:
    flags = parse_flags(Flags, "eval", argv)
    if bool(flags.model) == bool(flags.detections):
        raise InputError("give either a MODEL or --detections=PATH")
    if (flags.output and not flags.model) or (flags.format and not flags.output):
        raise InputError("writing results needs a MODEL and --output=PATH")
    if flags.detections and (flags.scoring() or flags.score_threshold is not None):
        raise InputError("result files are scored as they are; changing detections needs a MODEL")
    workdir = flags.model and run_of(flags.model)
    data, split = _data_and_split(flags, workdir)
    page = _report_path(flags.report, workdir, data)
    every = _read(data, split, with_photos=bool(flags.model))
    records, metric = usable(every), flags.metric or data.metric
    for line in summarize(problem for problem in problems_of(every) if problem.left_out):
        say(line)
    if flags.model:
        results = _run_model(flags.model, records, metric, flags, data)
    elif flags.detections:
        results = score_results(flags.detections.expanduser(), records, metric)
    if results is None:
        say("these photos have no boxes to score against")
        return
    _print(results.scores, records, metric, len(every) - len(records), flags.json)
    if page:
        from jrcnn.visualization.report import Scored, write_report  # scoring alone stays quick

        title = f"{flags.model or flags.detections} on {data.source}"
        title += "" if split in (None, AUTO) else f", {split}"
        rows = read_rows(workdir / METRICS_FILE) if workdir else []
        write_report(page, title, rows, Scored(records, results, metric))
        say(f"wrote {page}")


def _data_and_split(flags: Flags, workdir: Path | None) -> tuple[DataConfig, str | None]:
    """The run's own, if the model is a run's and the data is that run's."""
    if workdir:
        run = DataConfig(**read_run(workdir)["data"])
        if flags.data is None or absolute(flags.data) == run.source:
            return replace(run, images=flags.images or run.images), flags.split or run.val_split
    if flags.data is None:
        raise InputError("no data set, and no run's directory to take it from; pass --data=PATH")
    return DataConfig(flags.data, flags.images), flags.split


def _report_path(given: Path | None, workdir: Path | None, data: DataConfig) -> Path | None:
    if given:
        return replaceable(_outside(data, given.expanduser(), "--report"))
    can_write = workdir and os.access(workdir, os.W_OK) and may_replace(workdir / REPORT_FILE)
    return workdir / REPORT_FILE if workdir and can_write else None


def _outside(data: DataConfig, path: Path, flag: str) -> Path:
    source = Path(str(data.source)).expanduser()
    if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{path} is inside the data set; choose another {flag}")
    return path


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
    model: Path, records: list[Record], metric: Metric, flags: Flags, data: DataConfig
) -> Results | None:
    if output := flags.output and _outside(data, flags.output.expanduser(), "--output"):
        format = flags.format or ("coco" if output.suffix.lower() == ".json" else "voc")
        check_output(output, format, records)
    detector = flags.load(model, flags.precision)
    photos = (photo for photo, _ in prefetch(RecordPhotos().load, records))
    stream = detector.stream(photos, score_threshold=flags.score_threshold, details=True)
    progress = tqdm(stream, "scoring", len(records), leave=False, unit="photo", disable=None)
    found, ranks = [], []
    for each, record in zip(progress, records, strict=True):
        found.append(each.plain)
        ranks.append(proposal_ranks(record, each.proposals))
    if output:
        write_results(output, format, records, found, detector.classes)
        say(f"wrote {output}")
        if not has_boxes_to_find(records):  # as on a challenge's test split
            return None
    scores = evaluate(records, found, detector.classes, metric)
    return Results(scores, detector.classes, found, ranks)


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
