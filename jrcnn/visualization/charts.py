"""Line charts, laid out here and drawn by the templates' `chart` macro."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MAX_POINTS = 300
Ticks = list[tuple[float, str]]  # a place from 0 to 1, and its label


class Chart(NamedTuple):
    title: str
    x_title: str
    x_ticks: Ticks
    y_ticks: Ticks
    lines: dict[str, np.ndarray]  # [N, 2] places from 0 to 1


def chart(
    title: str,
    x_title: str,
    series: dict[str, tuple[ArrayLike, ArrayLike]],
    top: float | None = None,
    logarithmic: bool = False,
) -> Chart:
    """Both axes start at 0, or a logarithmic x axis at 1."""
    lines = {name: _thinned(np.column_stack(xy).astype(float)) for name, xy in series.items()}
    every = np.concatenate(list(lines.values()))
    x_most, y_most = np.where(np.isfinite(every), every, 0).max(0)
    x_ticks, x_place = (_decades if logarithmic else _steps)(x_most)
    y_ticks, y_place = _steps(top or y_most)
    places = {k: np.column_stack([x_place(x[:, 0]), y_place(x[:, 1])]) for k, x in lines.items()}
    finite = {name: line[np.isfinite(line).all(1)] for name, line in places.items()}
    return Chart(title, x_title, x_ticks, y_ticks, finite)


def _thinned(points: np.ndarray) -> np.ndarray:
    parts = np.array_split(points, min(len(points), MAX_POINTS))
    return np.array([part.mean(0) for part in parts])


def _steps(most: float) -> tuple[Ticks, Callable]:
    most = most if most > 0 else 1
    unit = 10.0 ** math.floor(math.log10(most / 5))
    step = next(unit * k for k in (1, 2, 5, 10, 20) if unit * k * 5 >= most)
    count = math.ceil(most / step - 1e-9)
    ticks = [(i / count, f"{i * step:,.10g}") for i in range(count + 1)]
    return ticks, lambda x: x / (count * step)


def _decades(most: float) -> tuple[Ticks, Callable]:
    count = max(math.ceil(math.log10(most)), 1)
    return [(i / count, f"{10**i:,}") for i in range(count + 1)], lambda x: np.log10(x) / count
