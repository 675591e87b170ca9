"""The rows for whole processes, and for the work that feeds and follows the device."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.report import Report
from benchmarks.timing import Timing

JRCNN = (sys.executable, "-m", "jrcnn")
PHOTOS_PER_CORE = 150


def time_help(report: Report, rounds: int) -> None:
    [timing] = _alternate([_process(*JRCNN, "--help")], rounds)
    report.limit("`jrcnn --help`", timing, 0.3)


def compare_predict(report: Report, case: Case, rounds: int) -> None:
    photo = case.weights.with_name("photo.jpg")
    photo.write_bytes(case.jpeg())
    script = sys.executable, "-m", "benchmarks.peer_predict"
    jobs = [_process(*start, case.weights, photo) for start in ((*JRCNN, "predict"), script)]
    ours, theirs = _alternate(jobs, rounds)
    work = f"predict one photo, {case.recipe.model.backbone}, whole process"
    report.compare(work, {"float32": ours}, {"torchvision": theirs}, 1)


def time_scoring(report: Report, results: Path, data: Path, rounds: int) -> None:
    [timing] = _alternate(
        [_process(*JRCNN, "eval", "--detections", results, "--data", data)], rounds
    )
    report.limit("scoring result files, whole process", timing, 2)


def time_pipeline(report: Report, data: Path, rounds: int) -> None:
    from jrcnn.data.batches import BatchLoader
    from jrcnn.data.inspection import inspect
    from jrcnn.data.prefetch import THREADS, prefetch
    from jrcnn.data.records import class_names
    from jrcnn.data.resizing import Resize
    from jrcnn.data.sources import open_dataset

    records = inspect(open_dataset(str(data)).read("trainval")[:400])
    loader = BatchLoader(records, class_names(records), Resize(600, 1000))

    def load_all(mapper: Callable) -> None:
        for _ in mapper(lambda i: loader.load([i], [i % 2 == 1]), range(len(records))):
            pass

    timings = _alternate([partial(load_all, map), partial(load_all, prefetch)], rounds)
    for cores, timing in zip((1, THREADS), timings, strict=True):
        each = Timing(*(np.array(timing[:3]) / len(records)).tolist())
        work = f"input pipeline, a photo, {cores} core{'s' * (cores > 1)}"
        report.limit(
            work, each, 1 / PHOTOS_PER_CORE / cores, photos_per_second=round(1 / each.median)
        )


def _process(*command: object) -> Callable[[], object]:
    return partial(subprocess.run, list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


def _alternate(jobs: list[Callable[[], object]], rounds: int) -> list[Timing]:
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, times in zip(jobs, seconds, strict=True):
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
    return [Timing.of(times[1:]) for times in seconds]  # the first round fills the caches
