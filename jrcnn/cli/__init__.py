"""The `jrcnn` command. Each subcommand is a module with a `main(argv)`."""

import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from jrcnn.errors import InputError, UsageError

COMMANDS = {
    "train": "train a detector, or resume a run",
    "check": "show what is in a data set, and what is wrong with it",
    "eval": "score a model or result files, and write results",
    "predict": "find objects in photos",
    "explain": "write a page that follows a photo through the model",
    "export": "write a model as a file that runs with JAX alone",
    "convert": "turn a torchvision detector into a model",
}
HELP = "usage: jrcnn COMMAND ...\n\nFaster R-CNN in JAX. `jrcnn COMMAND --help` lists its flags.\n"


def main(argv: Sequence[str] | None = None) -> int:
    command, *flags = (sys.argv[1:] if argv is None else argv) or [""]
    if command in ("-h", "--help"):
        print(HELP, *(f"  {name:10}{text}" for name, text in COMMANDS.items()), sep="\n")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):  # any name must print, in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if command not in COMMANDS:
            raise UsageError(f"no command {command!r}; give one of {', '.join(COMMANDS)}")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # of large photos and odd metadata
            import_module(f"jrcnn.cli.{command}").main(flags)
    except BrokenPipeError:  # as in `jrcnn predict ... | head`
        return 141
    except (InputError, OSError) as error:
        print(f"jrcnn: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("jrcnn: interrupted", file=sys.stderr)
        return 130
    return 0
