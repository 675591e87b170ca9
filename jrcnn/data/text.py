"""Users' text files."""

from pathlib import Path

from jrcnn.errors import InputError

MAX_LABEL_BYTES = 32 * 2**20  # of one photo's labels, or of a list of classes
MAX_DATASET_BYTES = 8 * 2**30  # of a file that describes every photo


def check_size(path: Path, mend: str, limit: int = MAX_LABEL_BYTES) -> None:
    if path.stat().st_size > limit:
        raise InputError(f"{path}: larger than the limit of {limit >> 20:,} MB; {mend}")


def read_text(path: Path, limit: int = MAX_LABEL_BYTES) -> str:
    check_size(path, "move it away, or split it", limit)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_lines(path: Path, limit: int = MAX_LABEL_BYTES) -> list[str]:
    """The stripped lines of a text file, blank ones too."""
    return [line.strip() for line in read_text(path, limit).splitlines()]
