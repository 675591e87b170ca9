"""Telling a stray non-finite step from a run that has diverged."""

import math

from jrcnn.errors import InputError

WINDOW, MAX_SKIPPED = 20, 5
ADVICE = (
    "lower train.learning_rate or raise train.warmup_steps, and if the same photos are named "
    "again and again, look at their labels"
)


class SkippedSteps:
    def __init__(self, steps: int) -> None:
        self._steps: list[int] = []
        self._limit = min(MAX_SKIPPED, math.ceil(steps / 2))

    def __contains__(self, step: int) -> bool:
        return step in self._steps

    def add(self, step: int) -> None:
        self._steps = [earlier for earlier in self._steps if earlier > step - WINDOW] + [step]
        if len(self._steps) >= self._limit:
            raise InputError(
                f"training diverged: steps {', '.join(map(str, self._steps))} were not finite, and "
                f"none of them was saved; {ADVICE}"
            )
