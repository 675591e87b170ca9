"""Overlap on the host.

Not `ops.box_iou`: the reference scorers work in float64, and a shape for each photo would compile
forever.
"""

import numpy as np


def intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that each of `[N, 4]` boxes shares with each of `[M, 4]`."""
    width, height = (
        np.minimum.outer(a[:, i + 2], b[:, i + 2]) - np.maximum.outer(a[:, i], b[:, i])
        for i in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def ious(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype(np.float64), b.astype(np.float64)
    intersection = intersections(a, b)
    union = areas(a)[:, None] + areas(b) - intersection
    return intersection / np.where(union > 0, union, 1)
