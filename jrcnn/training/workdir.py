"""A run's directory: `run.json` says which run it belongs to, and a lock that it is running."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jrcnn.errors import InputError, some_of
from jrcnn.files import replacing

RUN_FILE = "run.json"
FORMAT_VERSION = 1  # of run.json and of the checkpoints beside it
OUTPUTS = ("checkpoints", "metrics.jsonl", "model.safetensors", "examples")
# These change no weight. The data may move, because `photos` is a digest of what it holds.
MAY_CHANGE = (
    "data.source",
    "data.train_split",
    "data.val_split",
    "train.log_every",
    "train.eval_every",
    "train.checkpoint_every",
)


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
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path}: cannot read it ({error}); give a run's directory") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: run format {version} is newer than this jrcnn; upgrade jrcnn")
    return run


def _check_owner(workdir: Path, run: dict[str, Any]) -> None:
    if not (workdir / RUN_FILE).exists():
        if taken := [name for name in OUTPUTS if (workdir / name).exists()]:
            raise InputError(f"{workdir} already holds {some_of(taken)}; choose another --workdir")
        return
    old, new = _flatten(read_run(workdir)), _flatten(run)
    changes = [
        f"{name} was {old[name]}, now {new[name]}"
        for name in new
        if name in old and name not in MAY_CHANGE and old[name] != new[name]
    ]
    # A run that failed before its first checkpoint has nothing to lose.
    has_work = any(workdir.glob("checkpoints/*")) or (workdir / "model.safetensors").exists()
    if changes and has_work:
        raise InputError(
            f"{workdir} holds another run ({some_of(changes)}); choose another --workdir"
        )


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = prefix + key
        flat |= _flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat
