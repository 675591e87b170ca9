"""Writing a file so that a crash leaves the old one or the new one, never half."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def reporting_full_disk() -> Iterator[None]:
    """safetensors and TensorStore have only the system's words for it, in errors of their own."""
    try:
        yield
    except Exception as error:
        for number in NO_ROOM:
            if os.strerror(number) in f"{error} {error.__cause__}":
                raise OSError(number, os.strerror(number)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `path`."""
    # A folder, so that the next call also clears a library's own temporary files after a kill.
    folder = path.with_name(f".{path.name}.partial")
    partial = folder / path.name
    folder.mkdir(parents=True, exist_ok=True)
    try:
        partial.touch()
        mode = partial.stat().st_mode
        with reporting_full_disk():
            yield partial
        partial.chmod(mode)  # safetensors leaves a file that only its owner can read
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        shutil.rmtree(folder)


def is_signed(path: Path, signature: bytes) -> bool:
    """Whether the file's head holds the mark of a writer of ours, which may then replace it."""
    with path.open("rb") as file:
        return signature in file.read(256)
