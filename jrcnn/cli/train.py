"""`jrcnn train`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tyro

import jrcnn
from jrcnn.cli.flags import parse_flags
from jrcnn.config import Config, load_config


@dataclass(frozen=True)
class Flags:
    """Trains a detector. The same command again resumes it.

    --config=FILE_OR_NAME is a Python file that sets `config`, or one of default, demo, bccd,
    voc and voc0712. The --config.* flags override its fields.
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
    # The config is read first, because it gives the other flags their defaults.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?", const="")
    first, rest = parser.parse_known_args(argv)
    flags = parse_flags(
        Flags,
        "train",
        rest,
        default=Flags(load_config("default" if first.config is None else first.config)),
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
