"""The area under a precision-recall curve."""

import numpy as np


def average_precision(hits: np.ndarray, num_boxes: int, recall_points: np.ndarray | None) -> float:
    """`hits` tells, for a class's detections by falling score, which found a box.

    The curve is read at `recall_points`, or at every hit if there are none.
    """
    tried = np.flatnonzero(hits) + 1
    found = np.arange(1, len(tried) + 1)
    best_from_here = np.maximum.accumulate(np.append(found / tried, 0)[::-1])[::-1]
    if recall_points is None:
        return float(best_from_here[:-1].sum() / num_boxes)
    return float(best_from_here[np.searchsorted(found / num_boxes, recall_points)].mean())
