"""Putting off Ctrl-C and SIGTERM until the run has been saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_signals() -> Iterator[Callable[[], bool]]:
    """Yields whether a signal has come; it then acts at the end. A second Ctrl-C acts at once."""
    received: list[int] = []
    handlers: dict[int, Any] = {}

    def note(number: int, frame: Any) -> None:
        received.append(number)
        if received.count(signal.SIGINT) > 1:
            raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():  # no other gets signals
        handlers = {number: signal.signal(number, note) for number in SIGNALS}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if received and signal.getsignal(received[0]) == signal.SIG_DFL:
        raise SystemExit(128 + received[0])  # rather than die, and leave other hosts waiting
    if received:
        signal.raise_signal(received[0])
