"""The area under a precision-recall curve."""

import numpy as np


def average_precision(hits: np.ndarray, num_boxes: int, recall_points: np.ndarray | None) -> float:
    """The curve is read at `recall_points`, or at every box if there are none."""
    points = np.arange(1, num_boxes + 1) / num_boxes if recall_points is None else recall_points
    return float(precisions(hits, num_boxes, points).mean())


def precisions(hits: np.ndarray, num_boxes: int, recall_points: np.ndarray) -> np.ndarray:
    """The best precision at each recall or above.

    `hits` tells, for a class's detections by falling score, which found a box.
    """
    tried = np.flatnonzero(hits) + 1
    found = np.arange(1, len(tried) + 1)
    best_from_here = np.maximum.accumulate(np.append(found / tried, 0)[::-1])[::-1]
    return best_from_here[np.searchsorted(found / num_boxes, recall_points)]
