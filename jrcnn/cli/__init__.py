"""The `jrcnn` command. Each subcommand is a module with a `main(argv)`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from jrcnn.errors import InputError

COMMANDS = {
    "train": "train a detector, or resume a run",
    "eval": "score a model, or VOC result files",
    "predict": "find objects in photos",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "jrcnn",
        description="Faster R-CNN in JAX. `jrcnn COMMAND --help` lists a command's flags.",
        epilog="\n".join(f"  {name:10}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS)
    argv = sys.argv[1:] if argv is None else argv
    command = parser.parse_args(argv[:1]).command
    try:
        import_module(f"jrcnn.cli.{command}").main(argv[1:])
    except BrokenPipeError:  # as in `jrcnn predict ... | head`
        return 141
    except (InputError, OSError) as error:
        print(f"jrcnn: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("jrcnn: interrupted", file=sys.stderr)
        return 130
    return 0
