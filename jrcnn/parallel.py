"""Data parallelism: the only place that knows about `pmap`.

State is held once, replicated, with no device axis. A batch is split along its first axis. With
several hosts, each holds the state on its own devices, and gives its own share of a batch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.experimental.multihost_utils import broadcast_one_to_all
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"
# By default XLA runs what it can as early as it can, which triples a step's temporary memory.
# That memory is mapped afresh at each step, and the page faults cost more than the order gains.
CPU_COMPILER_OPTIONS = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


class DataParallel:
    def __init__(self, devices: Sequence[Any] | None = None, count: int | None = None) -> None:
        self.devices = sorted(devices or jax.devices(), key=lambda d: d.process_index)[:count]
        self.local = [d for d in self.devices if d.process_index == jax.process_index()]
        self.replicated = NamedSharding(Mesh(np.array(self.local), (AXIS,)), PartitionSpec())

    def replicate[Tree](self, tree: Tree) -> Tree:
        """Places state as a step returns it; placed otherwise, it would compile the step again."""
        return jax.device_put(tree, self.replicated)

    def from_first_host[Tree](self, tree: Tree | None, shapes: Callable[[], Tree]) -> Tree:
        """Replicates what only the first host has."""
        if self.local != self.devices:
            tree = tree or jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes())
            tree = jax.tree.map(broadcast_one_to_all, tree)
        assert tree is not None
        return self.replicate(tree)

    def share(self, batch: Any) -> Any:
        """This host's part of a sequence that has an entry for each photo of a batch."""
        each = len(batch) // len(self.devices)
        start = self.devices.index(self.local[0]) * each
        return batch[start : start + len(self.local) * each]

    def split[Tree](self, share: Tree) -> Tree:
        return jax.tree.map(lambda x: x.reshape(len(self.local), -1, *x.shape[1:]), share)

    def update(self, step: Callable) -> Callable:
        """Compiles `step(state, share)`, whose results are the same on every device.

        The old state's memory is reused for the new.
        """
        return self._compile(step, donate=(0,))

    def map(self, function: Callable) -> Callable:
        """Compiles `function(state, share)`. Every host gets its results for the whole batch."""

        def gathered_step(state: Any, share: Any) -> Any:
            return lax.all_gather(function(state, share), AXIS, tiled=True)

        return self._compile(gathered_step, donate=())

    def _compile(self, function: Callable, donate: tuple[int, ...]) -> Any:
        pmap = partial(
            jax.pmap, function, AXIS, in_axes=(None, 0), out_axes=None, devices=self.devices
        )
        if self.local != self.devices:  # under `jit`, each host would average only its own devices
            return pmap(donate_argnums=donate)
        options = CPU_COMPILER_OPTIONS if self.devices[0].platform == "cpu" else None
        return jax.jit(pmap(), donate_argnums=donate, compiler_options=options)


def mean_over_devices[Tree](tree: Tree) -> Tree:
    return lax.pmean(tree, AXIS) if lax.axis_size(AXIS) > 1 else tree


def device_index() -> Array:
    return lax.axis_index(AXIS)
