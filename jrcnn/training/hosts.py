"""Several hosts in one run. Each loads its share of every batch; only the first writes files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jrcnn.errors import InputError, UsageError

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def join(count: str | None, number: int | None, coordinator: str | None) -> None:
    """Starts `jax.distributed`, from what the command line says."""
    if count == "auto":
        try:
            jax.distributed.initialize(coordinator)
        except ValueError as error:
            raise UsageError(f"--hosts=auto found no cluster ({error}); give --hosts=N") from error
        return
    address, _, port = (coordinator or "").rpartition(":")
    if not (count and count.isdecimal() and number in range(int(count)) and port.isdecimal()):
        raise UsageError("give --hosts=auto, or --hosts=N --host=0..N-1 --coordinator=ADDRESS:PORT")
    bind = coordinator if address in LOOPBACK else None  # JAX would listen on every interface
    jax.distributed.initialize(coordinator, int(count), number, coordinator_bind_address=bind)


def is_first() -> bool:
    return jax.process_index() == 0


def exchange(value: Any) -> list[Any]:
    """Every host's value, as JSON carries it. All hosts must call this at the same point."""
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    if jax.process_count() == 1:
        return [json.loads(data.tobytes())]
    longest = process_allgather(np.int32(len(data))).max()
    rows = process_allgather(np.pad(data, (0, longest - len(data)), constant_values=ord(" ")))
    return [json.loads(row.tobytes()) for row in rows]


@contextmanager
def together() -> Iterator[None]:
    """An error on one host ends the run on all, which would otherwise wait for it."""
    try:
        yield
    except (InputError, OSError) as error:
        exchange(str(error))
        raise
    for number, message in enumerate(exchange(None)):
        if message:
            raise InputError(f"host {number}: {message}")
