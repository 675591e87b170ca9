"""`jrcnn export`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from jrcnn.cli.flags import ModelFlags, new_file, parse_flags
from jrcnn.errors import InputError
from jrcnn.files import replacing
from jrcnn.messages import say

SIDES = range(32, 8193)
BATCH_SIZES = range(1, 1025)


@dataclass(frozen=True)
class Flags(ModelFlags):
    """Writes a model as a jax.export (StableHLO) file for CPU, CUDA and TPU."""

    model: tyro.conf.Positional[Path]
    """A work directory, a model file, or torchvision/NAME."""
    output: Path
    """A new file. Its class names and shapes go in one with .json added."""
    canvas: str | None = None
    """HEIGHTxWIDTH of the images that it takes. The default is a square that holds any photo."""
    batch_size: int = 1


def main(argv: Sequence[str]) -> None:
    flags = parse_flags(Flags, "export", argv)
    output, about = new_file(flags.output), new_file(Path(f"{flags.output}.json"))
    canvas = _canvas(flags.canvas) if flags.canvas else None
    if flags.batch_size not in BATCH_SIZES:
        raise InputError(f"--batch-size must be from 1 to {BATCH_SIZES[-1]}")

    from jrcnn.inference.export import describe, export  # --help need not wait for JAX

    trained = flags.read(flags.model)
    exported = export(trained, canvas, flags.batch_size)
    with replacing(output) as partial:
        partial.write_bytes(exported.serialize())
        about.write_text(json.dumps(describe(trained, exported), indent=2) + "\n", "utf-8")
    say(f"wrote {output} and {about}; it takes images of {exported.in_avals[0].str_short()}")


def _canvas(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"(\d{1,5})[x,](\d{1,5})", text.lower())
    if not (sides and int(sides[1]) in SIDES and int(sides[2]) in SIDES):
        raise InputError(f"--canvas is as in 608x800, with sides from {SIDES[0]} to {SIDES[-1]}")
    return int(sides[1]), int(sides[2])
