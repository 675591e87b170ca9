"""`jrcnn train`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import tyro

import jrcnn
from jrcnn.allocator import keep_freed_memory
from jrcnn.backbone import Backbone
from jrcnn.cli.flags import parse_flags
from jrcnn.config import BackboneName, Config, as_json, load_config


@dataclass(frozen=True)
class Flags:
    """Trains a detector. The same command again resumes it.

    --config=FILE_OR_NAME is a Python file that sets `config`, or a bundled one such as default,
    light, demo, voc or coco_r50_fpn. The --config.* flags override its fields.
    """

    config: Config
    workdir: Path | None = None
    """Where the model, checkpoints and metrics go. The default is runs/CONFIG, or runs/DATA."""
    data: str | None = None
    """Short for --config.data.source."""
    images: str | None = None
    """Short for --config.data.images."""
    init: str | None = None
    """Short for --config.train.init: a model to fine-tune."""
    hosts: str | None = None
    """To train on several hosts: auto (TPU pods, Slurm, Open MPI), or how many there are."""
    host: int | None = None
    """This host's number, from 0."""
    coordinator: str | None = None
    """Host 0's address and a free port, as in node0:8476."""


def main(argv: Sequence[str]) -> None:
    keep_freed_memory()
    # The config is read first, because it gives the other flags their defaults.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?", const="")
    first, rest = parser.parse_known_args(argv)
    base = load_config("default" if first.config is None else first.config)
    flags = parse_flags(
        Flags,
        "train",
        rest,
        default=Flags(base),
        registry=_backbone_by_name(base.model.backbone),
        use_underscores=True,
        config=(tyro.conf.UsePythonSyntaxForLiteralCollections, tyro.conf.FlagConversionOff),
    )
    data, train = flags.config.data, flags.config.train
    data = replace(data, source=flags.data or data.source, images=flags.images or data.images)
    config = replace(flags.config, data=data, train=replace(train, init=flags.init or train.init))
    if flags.hosts or flags.coordinator or flags.host is not None:
        from jrcnn.training.hosts import join

        join(flags.hosts, flags.host, flags.coordinator)
    name = Path(first.config or data.source or "").resolve().stem.replace(":", "-")
    jrcnn.train(config, flags.workdir or Path("runs", name))


def _backbone_by_name(own: object) -> tyro.constructors.ConstructorRegistry:
    """Or tyro would make flags of a `Backbone`'s fields."""
    registry, names = tyro.constructors.ConstructorRegistry(), get_args(BackboneName)
    spec = tyro.constructors.PrimitiveConstructorSpec[Any](
        nargs=1,
        metavar=f"{{{','.join(names)}}}",
        instance_from_str=lambda words: own if words[0] == as_json(own) else words[0],
        is_instance=lambda value: isinstance(value, str | Backbone),
        str_from_instance=lambda value: [as_json(value)],
    )
    registry.primitive_rule(lambda field: spec if Backbone in get_args(field.type) else None)
    return registry
