"""Parsing a command's flags."""

import io
import re
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import tyro

from jrcnn.backbone import Backbone
from jrcnn.config import load_config
from jrcnn.errors import InputError, UsageError

if TYPE_CHECKING:
    from jrcnn.inference.model_file import TrainedModel

Flags = TypeVar("Flags")


def parse_flags(kind: type[Flags], command: str, argv: Sequence[str], **options: Any) -> Flags:
    options.setdefault("config", (tyro.conf.FlagCreatePairsOff,))
    try:
        with redirect_stderr(io.StringIO()) as box:
            return tyro.cli(kind, prog=f"jrcnn {command}", args=argv, **options)
    except SystemExit as stop:
        if not stop.code:
            raise
    raise UsageError(f"{_one_line(box.getvalue())}; see jrcnn {command} --help")


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    config: str | None = None
    """For a model with a backbone of your own: the config file that holds it."""

    def backbone(self) -> Backbone | None:
        backbone = load_config(self.config).model.backbone if self.config else None
        return backbone if isinstance(backbone, Backbone) else None

    def read(self, model: Path) -> "TrainedModel":
        from jrcnn.inference.model_file import read_model
        from jrcnn.inference.published import locate

        return read_model(locate(model), self.backbone())


def new_file(path: Path) -> Path:
    """An `--output` that replaces nothing."""
    path = path.expanduser()  # shells leave `--output=~/x` as it is
    if path.exists():
        raise InputError(f"{path} exists; delete it, or choose another --output")
    return path


def _one_line(box: str) -> str:
    """The first paragraph of tyro's box, and its guess at the flag that was meant."""
    box = re.sub(r"\x1b\[[\d;]*m", "", box)
    text = "\n".join(line.strip("│ ") for line in box.splitlines()[1:])
    first = " ".join(re.split(r"\n(?:\n|─)", text)[0].split()).rstrip(".")
    guess = re.search(r"Perhaps you meant:\s+(\S+)", text)
    return f"{first} (perhaps {guess[1]})" if guess else first
