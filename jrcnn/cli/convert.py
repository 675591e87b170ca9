"""`jrcnn convert`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from jrcnn.cli.flags import new_file, parse_flags
from jrcnn.data.text import read_lines
from jrcnn.errors import InputError
from jrcnn.inference.conversion import LONG_SIDE, SHORT_SIDE, convert
from jrcnn.inference.model_file import write_model
from jrcnn.inference.published import COCO_CLASSES, recognize
from jrcnn.messages import say
from jrcnn.networks.pretrained import BATCH_NORM_EPSILON


@dataclass(frozen=True)
class Flags:
    """Turns a torchvision fasterrcnn_resnet50_fpn or _v2 into a model file."""

    checkpoint: tyro.conf.Positional[Path]
    """Its state dict, as .pth or .safetensors."""
    output: Path
    """A new file."""
    classes: str | None = None
    """A file with a name on each line, less the background; or coco."""
    epsilon: float | None = None
    """Of the batch norms. The default is 1e-5; a model that began as the v1 COCO one has 0."""
    short_side: int = SHORT_SIDE
    """torchvision's min_size."""
    long_side: int = LONG_SIDE
    """torchvision's max_size."""


def main(argv: Sequence[str]) -> None:
    flags = parse_flags(Flags, "convert", argv)
    source, output = flags.checkpoint.expanduser(), new_file(flags.output)
    if not (32 <= flags.short_side <= flags.long_side and 0 <= (flags.epsilon or 0) < 1):
        raise InputError("need 32 <= --short-side <= --long-side, and 0 <= --epsilon < 1")
    published = recognize(source) if source.is_file() else None
    usual = published.epsilon if published else BATCH_NORM_EPSILON
    epsilon = usual if flags.epsilon is None else flags.epsilon
    names = _names(flags.classes or ("coco" if published else None))
    trained = convert(source, names, epsilon, (flags.short_side, flags.long_side))
    write_model(output, trained)
    say(
        f"wrote {output}: {trained.config.backbone}, {len(trained.classes)} classes, "
        f"batch-norm epsilon {epsilon:g}"
    )


def _names(source: str | None) -> Sequence[str]:
    if source in (None, "coco"):
        return COCO_CLASSES if source else ()
    names = list(filter(None, read_lines(Path(str(source)).expanduser())))
    if len({name.casefold() for name in names}) < len(names) or not names:
        raise InputError(f"{source}: give each class a name of its own, on a line of its own")
    return names
