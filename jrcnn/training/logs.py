"""What a run reports: `metrics.jsonl`, its copy for TensorBoard, and the progress bar."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from jrcnn.errors import some_of
from jrcnn.files import replacing
from jrcnn.messages import say
from jrcnn.model.losses import Losses
from jrcnn.training.events import Events
from jrcnn.training.workdir import read_rows


class RunLog:
    def __init__(self, path: Path, *, start: int, steps: int, batch_size: int) -> None:
        """Continues after step `start`. Later rows are dropped, since those steps run again."""
        self.rows = [row for row in read_rows(path) if row["step"] <= start]
        with replacing(path) as partial:
            partial.write_text("".join(json.dumps(row) + "\n" for row in self.rows), "utf-8")
        self._events = Events(path.with_name("tensorboard"), self.rows)
        self._path, self._batch_size = path, batch_size
        self._began = time.monotonic() - (self.rows[-1]["seconds"] if self.rows else 0)
        self._recent: list[Losses] = []
        self._bar = tqdm(
            desc="training",
            initial=start,
            total=steps,
            unit="step",
            mininterval=0.1 if sys.stderr.isatty() else 10,
            disable=start == steps,
        )

    def count_step(self, step: int, losses: Losses, skipped: list[str]) -> None:
        """`skipped` names the photos of a step that was not finite."""
        if skipped:
            self.write(step, skipped=skipped)
            say(f"step {step} was not finite and is skipped; its photos: {some_of(skipped, 16)}")
        else:
            self._recent.append(losses)
        self._bar.update()

    def write_training(self, step: int, learning_rate: float) -> None:
        """A row with the mean losses since the last one."""
        if not self._recent:
            return
        means = Losses(*np.mean(self._recent, axis=0, dtype=float).tolist())
        self._recent.clear()
        self.write(step, loss=means.total, **means._asdict(), learning_rate=learning_rate)
        speed = (self._bar.format_dict["rate"] or 0) * self._batch_size
        self._bar.set_postfix_str(f"loss {means.total:.3f}, {speed:.3g} photos/s", refresh=False)

    def write(self, step: int, **values: Any) -> None:
        row = {"step": step, **values, "seconds": round(time.monotonic() - self._began, 3)}
        self.rows.append(row)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        self._events.write(row)

    def close(self) -> None:
        self._bar.close()
        self._events.close()
