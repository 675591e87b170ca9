"""A run's rows as TensorBoard scalars, written without TensorFlow."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

SUFFIX = ".jrcnn"


class Events:
    def __init__(self, folder: Path, rows: Iterable[dict[str, Any]]) -> None:
        """Starts afresh from `rows`, so that steps which a resumed run takes again stand once."""
        folder.mkdir(exist_ok=True)
        for earlier in folder.glob(f"events.*{SUFFIX}"):
            earlier.unlink()
        self._writer = EventsWriter(str(folder.resolve() / "events"), SUFFIX)
        for row in rows:
            self.write(row)

    def write(self, row: dict[str, Any]) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in _scalars(row)]
        self._writer.write_event(
            Event(wall_time=time.time(), step=row["step"], summary={"value": values})
        )
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def _scalars(row: dict[str, Any]) -> Iterator[tuple[str, float]]:
    group = "val" if "map" in row else "train"
    for name, value in row.items():
        if isinstance(value, dict):
            yield from ((f"{name}/{part}", x) for part, x in value.items())
        elif isinstance(value, float) and name != "seconds":
            yield f"{group}/{name.removeprefix('val_')}", value
