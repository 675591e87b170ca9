"""Timing contenders in alternation, each in a process of its own, so that its memory is its own."""

import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from multiprocessing import get_context
from typing import Any, NamedTuple

Job = Callable[[], Any]  # returns only when its work is done
MIN_SECONDS = 0.2  # quicker jobs are repeated for this long in each round

_job: Job


class Timing(NamedTuple):
    median: float
    low: float
    high: float
    peak_bytes: int = 0

    @classmethod
    def of(cls, seconds: list[float], peak_bytes: int = 0) -> Timing:
        return cls(statistics.median(seconds), min(seconds), max(seconds), peak_bytes)


class Contender(NamedTuple):
    module: str  # has a function for each task, which takes a case and returns a job
    options: dict[str, Any]


@contextmanager
def arena(contenders: dict[str, Contender], rounds: int) -> Iterator[Callable[..., dict]]:
    """Yields `race(task, case)`, which times every contender. Peaks are of all races so far."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # they share the device
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for name in contenders
        }

        def race(task: str, *case: Any, only: Sequence[str] = ()) -> dict[str, Timing]:
            for name in set(workers) - set(only or workers):
                workers.pop(name).shutdown()
            for name, worker in workers.items():
                worker.submit(_prepare, contenders[name], task, case).result()
            seconds: dict[str, list[float]] = {name: [] for name in workers}
            for _ in range(rounds):
                for name, worker in workers.items():
                    seconds[name].append(worker.submit(_time).result())
            return {
                name: Timing.of(seconds[name], worker.submit(_peak, contenders[name]).result())
                for name, worker in workers.items()
            }

        yield race


def call_apart(module: str, function: str, *args: Any) -> Any:
    """Calls a function in a new process, so that this one stays small and holds no device."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call, module, function, *args).result()


def _call(module: str, function: str, *args: Any, **options: Any) -> Any:
    return getattr(import_module(module), function)(*args, **options)


def _prepare(contender: Contender, task: str, case: tuple) -> None:
    global _job
    _job = _call(contender.module, task, *case, **contender.options)
    _job()  # compiles


def _time() -> float:
    seconds: list[float] = []
    while sum(seconds) < MIN_SECONDS:
        start = time.perf_counter()
        _job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _peak(contender: Contender) -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return _call(contender.module, "device_peak_bytes") or on_host
