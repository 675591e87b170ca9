"""Parsing a command's flags."""

import io
import re
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

import jrcnn
from jrcnn.backbone import Backbone
from jrcnn.config import SCORING, InferencePrecision, load_config
from jrcnn.errors import InputError, UsageError

if TYPE_CHECKING:
    from jrcnn.inference.model_file import TrainedModel


def parse_flags[Flags](
    kind: type[Flags], command: str, argv: Sequence[str], **options: Any
) -> Flags:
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
    score_with_objectness: bool | None = None
    """Whether scores are multiplied by the proposal's objectness. The default is the model's."""
    nms_iou: float | None = None
    """Of two detections that overlap more, the better one stays. The default is the model's."""
    vote_iou: float | None = None
    """Boxes that overlap a detection this much vote on it; 0 is off. The default is the model's."""

    def scoring(self) -> dict[str, Any]:
        """The settings that replace the model's own."""
        given = {name: x for name in SCORING if (x := getattr(self, name)) is not None}
        return given | {"vote_iou": None} if self.vote_iou == 0 else given

    def backbone(self) -> Backbone | None:
        backbone = load_config(self.config).model.backbone if self.config else None
        return backbone if isinstance(backbone, Backbone) else None

    def read(self, model: Path) -> TrainedModel:
        from jrcnn.inference.opening import open_model

        return open_model(model, self.backbone(), **self.scoring())

    def load(self, model: Path, precision: InferencePrecision) -> jrcnn.Detector:
        return jrcnn.load(model, precision, backbone=self.backbone(), **self.scoring())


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
