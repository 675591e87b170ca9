"""What a command tells the user on its way."""

import sys


def say(message: str) -> None:
    """Writes to standard error, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(message, sys.stderr)
