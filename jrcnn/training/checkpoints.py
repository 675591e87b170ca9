"""Saving and restoring the training state with Orbax."""

import time
from pathlib import Path

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp

from jrcnn.errors import InputError
from jrcnn.training.step import TrainState

SECONDS_BETWEEN = 300


class Checkpoints:
    """Keeps the newest checkpoint. Each is written in the background, whole or not at all."""

    def __init__(self, folder: Path, every: int | None) -> None:
        options = ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)
        self._every, self._saved_at = every, time.monotonic()

    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    def restore(self, like: TrainState, sharding: jax.sharding.Sharding) -> TrainState:
        """The newest state, with the shapes of `like`, on whichever devices there are now."""
        target = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), like
        )
        step = self.latest_step()
        try:
            return self._manager.restore(step, args=ocp.args.StandardRestore(target))
        except Exception as error:  # Orbax and TensorStore raise many kinds, bare `Exception` too
            raise InputError(
                f"{self._manager.directory / str(step)}: cannot restore the checkpoint "
                f"({str(error)[:200]}); copy it again, or choose another --workdir"
            ) from error

    def is_due(self, step: int) -> bool:
        if self._every is None:
            return time.monotonic() - self._saved_at > SECONDS_BETWEEN
        return step % self._every == 0

    def save(self, step: int, state: TrainState) -> None:
        require_finite(bool(_all_finite(state)), step)
        self._manager.save(step, args=ocp.args.StandardSave(state), force=True)
        self._saved_at = time.monotonic()

    def close(self) -> None:
        self._manager.close()


def require_finite(finite: bool, step: int) -> None:
    if not finite:
        raise InputError(
            f"training diverged at step {step}, and that step was not saved; lower "
            "train.learning_rate or raise train.warmup_steps"
        )


@jax.jit
def _all_finite(state: TrainState) -> jax.Array:
    return jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves(state)]).all()
