"""`jrcnn train`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tyro

import jrcnn
from jrcnn.config import Config, load_config


@dataclass(frozen=True)
class Flags:
    """Trains a detector. The same command again resumes it.

    --config=FILE_OR_NAME is a Python file that sets `config`, or one of demo, bccd, voc and
    voc0712. The --config.* flags override its fields.
    """

    config: Config
    workdir: Path
    """Where the model, checkpoints and metrics go."""
    data: str | None = None
    """Short for --config.data.source."""


def main(argv: Sequence[str]) -> None:
    # The config is read first, because it gives the other flags their defaults.
    parser = argparse.ArgumentParser("jrcnn train", add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    first, rest = parser.parse_known_args(argv)
    config = load_config(first.config) if first.config else Config()
    default = Flags(config, Path("runs", Path(first.config or "default").stem))
    flags = tyro.cli(
        Flags,
        prog="jrcnn train",
        args=rest,
        default=default,
        use_underscores=True,
        config=(tyro.conf.UsePythonSyntaxForLiteralCollections, tyro.conf.FlagConversionOff),
    )
    data = replace(flags.config.data, source=flags.data or flags.config.data.source)
    jrcnn.train(replace(flags.config, data=data), flags.workdir)
