"""A run's directory: `run.json` says which run it belongs to, and a lock that it is running."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jrcnn.config import SCORING, Config, as_json
from jrcnn.errors import InputError, some_of
from jrcnn.files import replacing

RUN_FILE = "run.json"
FORMAT_VERSION = 3  # of run.json and of the checkpoints beside it
BEST_FILE = "best.safetensors"
METRICS_FILE, REPORT_FILE = "metrics.jsonl", "report.html"
OUTPUTS = ("checkpoints", METRICS_FILE, "model.safetensors", BEST_FILE, "examples")
# These change no weight, beyond rounding. The data may move: `photos` is a digest of its labels.
MAY_CHANGE = (
    "data.source",
    "data.images",
    "data.train_split",
    "data.val_split",
    "train.accumulate",
    "train.log_every",
    "train.eval_every",
    "train.checkpoint_every",
    "chosen.",
    "format_version",
)
# Nor do these, but hosts must agree on them: each scores a share of the validation photos.
SCORING_SETTINGS = tuple(f"model.{name}" for name in (*SCORING, "score_threshold"))


@contextmanager
def claim(workdir: Path, run: dict[str, Any]) -> Iterator[None]:
    """Holds `workdir` for `run`, unless it holds a different run's work."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(workdir / ".lock").acquire(blocking=False)  # dies with the process
    except Timeout:
        raise InputError(f"{workdir}: a run is going on here; choose another --workdir") from None
    with held:
        text = json.dumps({"format_version": FORMAT_VERSION, **run}, indent=2)
        _check_owner(workdir, json.loads(text))
        with replacing(workdir / RUN_FILE) as partial:
            partial.write_text(text + "\n", "utf-8")
        yield


def read_run(workdir: Path) -> dict[str, Any]:
    path = workdir / RUN_FILE
    try:
        run = json.loads(path.read_bytes())
        version = int(run["format_version"])
        if version <= FORMAT_VERSION:
            run["data"], run["chosen"] = dict(run["data"]), dict(run["chosen"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: cannot read it ({error}); give a run's directory") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: run format {version} is newer than this jrcnn; upgrade jrcnn")
    return run


def run_of(model: Path) -> Path | None:
    """The work directory that `model` is, or lies in."""
    workdir = model.parent if model.is_file() else model
    return workdir if (workdir / RUN_FILE).exists() else None


def read_rows(path: Path) -> list[dict[str, Any]]:
    """Those of `metrics.jsonl`, less one that a kill has cut short."""
    lines = path.read_text("utf-8").split("\n")[:-1] if path.exists() else []
    try:
        return [row for row in map(json.loads, filter(str.strip, lines)) if row["step"] >= 0]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: a line is damaged ({error}); delete that line") from error


def earlier_choices(workdir: Path) -> dict[str, Any]:
    """What the run in `workdir` chose for the settings that its config left open."""
    has_run = (workdir / RUN_FILE).exists() and _has_work(workdir)
    return read_run(workdir)["chosen"] if has_run else {}


def differences(
    first: dict[str, Any], second: dict[str, Any], ignored: tuple[str, ...] = ()
) -> list[str]:
    """What would give two runs different weights or scores."""
    # A run from before a setting existed behaved as its default does.
    old, new = _flatten(as_json(Config())) | _flatten(first), _flatten(second)
    return [
        f"{name} was {old[name]}, now {new[name]}"
        for name in new
        if name in old and not name.startswith(MAY_CHANGE + ignored) and old[name] != new[name]
    ]


def _check_owner(workdir: Path, run: dict[str, Any]) -> None:
    if not (workdir / RUN_FILE).exists():
        if taken := [name for name in OUTPUTS if (workdir / name).exists()]:
            raise InputError(f"{workdir} already holds {some_of(taken)}; choose another --workdir")
        return
    earlier = read_run(workdir)  # also refuses a foreign or a newer file
    changes = differences(earlier, run, SCORING_SETTINGS)
    if changes and _has_work(workdir):
        raise InputError(
            f"{workdir} holds another run ({some_of(changes)}); choose another --workdir"
        )


def _has_work(workdir: Path) -> bool:
    """A run that failed before its first checkpoint has nothing to lose."""
    saved = any(path.name.isdecimal() for path in workdir.glob("checkpoints/*"))
    return saved or any((workdir / name).exists() for name in ("model.safetensors", BEST_FILE))


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = prefix + key
        flat |= _flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat
