"""Data parallelism: the only place that knows about `pmap`.

State is held once, replicated, with no device axis. A batch is split along its first axis.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")
AXIS = "devices"
# By default XLA runs what it can as early as it can, which triples a step's temporary memory.
# That memory is mapped afresh at each step, and the page faults cost more than the order gains.
CPU_COMPILER_OPTIONS = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


class DataParallel:
    def __init__(self, devices: Sequence[Any] | None = None) -> None:
        self.devices = list(devices or jax.local_devices())
        self.replicated = NamedSharding(Mesh(np.array(self.devices), (AXIS,)), PartitionSpec())

    def replicate(self, tree: Tree) -> Tree:
        """Places state as a step returns it; placed otherwise, it would compile the step again."""
        return jax.device_put(tree, self.replicated)

    def split(self, batch: Tree) -> Tree:
        return jax.tree.map(lambda x: x.reshape(len(self.devices), -1, *x.shape[1:]), batch)

    def join(self, results: Tree) -> Tree:
        """The inverse of `split`, on the host."""
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), jax.device_get(results))

    def update(self, step: Callable) -> Callable:
        """Compiles `step(state, share)`, whose results are the same on every device.

        The old state's memory is reused for the new.
        """
        return self._compile(step, out_axes=None, donate=(0,))

    def map(self, function: Callable) -> Callable:
        """Compiles `function(state, share)`, whose results are per image."""
        return self._compile(function, out_axes=0, donate=())

    def _compile(self, function: Callable, out_axes: int | None, donate: tuple[int, ...]) -> Any:
        mapped = jax.pmap(
            function, AXIS, in_axes=(None, 0), out_axes=out_axes, devices=self.devices
        )
        options = CPU_COMPILER_OPTIONS if self.devices[0].platform == "cpu" else None
        return jax.jit(mapped, donate_argnums=donate, compiler_options=options)


def mean_over_devices(tree: Tree) -> Tree:
    return lax.pmean(tree, AXIS) if lax.axis_size(AXIS) > 1 else tree


def device_index() -> Array:
    return lax.axis_index(AXIS)
