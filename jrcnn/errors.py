"""The error that users can mend."""

from collections.abc import Sequence


class InputError(ValueError):
    """A file, flag or setting is wrong. The message names it and says how to mend it."""


class UsageError(InputError):
    """A command or a flag is mistyped."""


def some_of(items: Sequence[object], limit: int = 5, separator: str = ", ") -> str:
    """The first few `items`, for a message that must stay on one line."""
    shown = separator.join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"
