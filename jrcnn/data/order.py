"""Which photos make each step's batch: a function of the seed and the step."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache

import numpy as np

EPOCH_STREAM, GROUP_STREAM, FLIP_STREAM, SCALE_STREAM = range(4)


class TrainingOrder:
    """Batches whose photos share a canvas, with every photo seen equally often.

    The photos of each canvas form an endless stream of shuffled passes, cut into batches. An epoch
    takes one pass's worth of whole batches from each stream, in random order; what is left over
    opens that stream's next batch.
    """

    def __init__(self, canvases: Sequence[Hashable], batch_size: int, seed: int) -> None:
        self.groups = _group_by_canvas(canvases)
        self.batch_size, self.seed = batch_size, seed
        self._epoch = lru_cache(2)(self._plan_epoch)
        self._pass = lru_cache(2 * len(self.groups))(self._shuffle_group)

    def indices(self, step: int) -> list[int]:
        epochs = range((step + 1) * self.batch_size + 1)
        epoch = bisect_right(epochs, step, key=self._steps_before) - 1
        group, number = self._epoch(epoch)[step - self._steps_before(epoch)]
        size = len(self.groups[group])
        places = range(number * self.batch_size, (number + 1) * self.batch_size)
        return [int(self._pass(group, place // size)[place % size]) for place in places]

    def flips(self, step: int) -> np.ndarray:
        return np.random.default_rng([self.seed, FLIP_STREAM, step]).random(self.batch_size) < 0.5

    def shrinks(self, step: int, smallest: float) -> np.ndarray:
        rng = np.random.default_rng([self.seed, SCALE_STREAM, step])
        return rng.uniform(smallest, 1, self.batch_size)

    def _batches_before(self, epoch: int, group: int) -> int:
        return epoch * len(self.groups[group]) // self.batch_size

    def _steps_before(self, epoch: int) -> int:
        return sum(self._batches_before(epoch, group) for group in range(len(self.groups)))

    def _plan_epoch(self, epoch: int) -> list[tuple[int, int]]:
        batches = [
            (g, number)
            for g in range(len(self.groups))
            for number in range(self._batches_before(epoch, g), self._batches_before(epoch + 1, g))
        ]
        np.random.default_rng([self.seed, EPOCH_STREAM, epoch]).shuffle(batches)
        return batches

    def _shuffle_group(self, group: int, number: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, GROUP_STREAM, group, number])
        return rng.permutation(self.groups[group])


def single_pass(canvases: Sequence[Hashable], batch_size: int) -> Iterator[list[int]]:
    """Every photo once, canvas by canvas. A canvas's last batch may be short."""
    for group in _group_by_canvas(canvases):
        for start in range(0, len(group), batch_size):
            yield group[start : start + batch_size]


def _group_by_canvas(canvases: Sequence[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, canvas in enumerate(canvases):
        groups[canvas].append(index)
    return list(groups.values())
