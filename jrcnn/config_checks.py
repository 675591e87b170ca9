"""Checking a config's fields, with messages that name them."""

import math
from typing import Any, Literal, get_args, get_origin, get_type_hints

from jrcnn.errors import InputError


def check_range(config: Any, prefix: str, names: str, low: float, high: float = math.inf) -> None:
    """Checks the type and range of numeric fields, and of tuples of numbers."""
    hints = get_type_hints(type(config))
    for name in names.split():
        value, allowed = getattr(config, name), get_args(hints[name]) or (hints[name],)
        if value is None and type(None) in allowed:
            continue
        is_tuple = tuple[float, ...] in (hints[name], *allowed)
        values = value if is_tuple and isinstance(value, tuple) else (value,)
        is_real = is_tuple or float in allowed
        kind, noun = (int | float, "number") if is_real else (int, "whole number")
        in_range = all(isinstance(x, kind) and low <= x <= high and x < math.inf for x in values)
        if not (values and in_range) or is_tuple != isinstance(value, tuple):
            what = f"a tuple of {noun}s" if is_tuple else f"a {noun}"
            bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{prefix}{name} must be {what} {bounds}, not {value!r}")


def check_choices(config: Any, prefix: str) -> None:
    for name, hint in get_type_hints(type(config)).items():
        if get_origin(hint) is Literal:
            check_choice(prefix + name, getattr(config, name), hint)


def check_choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be {' or '.join(get_args(choices))}, not {value!r}")
