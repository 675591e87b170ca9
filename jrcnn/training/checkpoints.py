"""Saving and restoring the training state with Orbax."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile

import jax
import numpy as np
import orbax.checkpoint as ocp

from jrcnn.errors import InputError
from jrcnn.files import reporting_full_disk
from jrcnn.training.divergence import ADVICE
from jrcnn.training.step import TrainState

SECONDS_BETWEEN = 300


class Checkpoints:
    """Keeps the newest checkpoint. Each is written in the background, whole or not at all.

    They hold host arrays and are written by one host, so they suit any number of devices.
    """

    def __init__(self, folder: Path, every: int | None) -> None:
        folder.mkdir(exist_ok=True)
        alone = ocp.options.MultiprocessingOptions(active_processes={0})
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, cleanup_tmp_directories=True, create=False, multiprocessing_options=alone
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)
        self._folder, self._every, self._saved_at = folder, every, time.monotonic()

    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    def restore(self, like: TrainState) -> TrainState:
        """The newest state, with the shapes of `like`."""
        target = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), like)
        step = self.latest_step()
        try:
            return self._manager.restore(step, args=ocp.args.StandardRestore(target))
        except Exception as error:  # Orbax and TensorStore raise many kinds, bare `Exception` too
            raise InputError(
                f"{self._folder / str(step)}: cannot restore the checkpoint "
                f"({str(error)[:200]}); copy it again, or choose another --workdir"
            ) from error

    def is_due(self, step: int) -> bool:
        with reporting_full_disk():
            self._manager.check_for_errors()
        if self._every is None:
            return time.monotonic() - self._saved_at > SECONDS_BETWEEN
        return step % self._every == 0

    def save(self, step: int, state: TrainState) -> None:
        state = jax.device_get(state)
        if not all(np.isfinite(x).all() for x in jax.tree.leaves(state)):
            raise InputError(f"training diverged at step {step}, which was not saved; {ADVICE}")
        self.wait()
        _require_room(self._folder, sum(x.nbytes for x in jax.tree.leaves(state)))
        with reporting_full_disk():
            self._manager.save(step, args=ocp.args.StandardSave(state), force=True)
        self._saved_at = time.monotonic()

    def wait(self) -> None:
        with reporting_full_disk():
            self._manager.wait_until_finished()

    def close(self) -> None:
        with reporting_full_disk():
            self._manager.close()


def _require_room(folder: Path, size: int) -> None:
    """Reserving sees quotas too. Orbax, failing halfway, would print pages of tracebacks."""
    if sys.platform == "linux":
        with TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, size)
