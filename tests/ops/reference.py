"""Slow, plain NumPy versions of the operators."""

import math

import numpy as np

f32 = np.float32


def iou(a, b):
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return f32(0)
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return f32(0)
    both = width * height
    return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both)


def iou_matrix(a, b):
    return np.array([[iou(x, y) for y in b] for x in a], f32).reshape(len(a), len(b))


def encode(box, reference):
    (x, y, w, h), (rx, ry, rw, rh) = (
        ((b[0] + b[2]) / 2, (b[1] + b[3]) / 2, b[2] - b[0], b[3] - b[1]) for b in (box, reference)
    )
    return [(x - rx) / rw, (y - ry) / rh, math.log(w / rw), math.log(h / rh)]


def nms(boxes, scores, threshold, valid=None, labels=None, max_candidates=None):
    usable = [i for i, s in enumerate(scores) if not np.isnan(s) and (valid is None or valid[i])]
    kept = []
    for i in sorted(usable, key=lambda i: -scores[i])[:max_candidates]:
        rivals = (j for j in kept if labels is None or labels[i] == labels[j])
        if not any(iou(boxes[j], boxes[i]) > f32(threshold) for j in rivals):
            kept.append(i)
    return kept


def match(candidates, truth, high, low, keep_best, valid, truth_valid):
    """Each candidate's label (1, 0, or -1 for ignored), and the true box of each positive."""
    labels, matched = np.full(len(candidates), -1), {}
    rows, columns = np.flatnonzero(valid), np.flatnonzero(truth_valid)
    overlap = {(i, j): iou(candidates[i], truth[j]) for i in rows for j in columns}
    for i in rows:
        highest = max((overlap[i, j] for j in columns), default=0)
        is_best = any(0 < overlap[i, j] == max(overlap[k, j] for k in rows) for j in columns)
        if (highest >= f32(high) and highest > 0) or (keep_best and is_best):
            labels[i] = 1
            matched[i] = next(j for j in columns if overlap[i, j] == highest)
        elif highest < f32(low):
            labels[i] = 0
    return labels, matched


def roi_pool(features, boxes, shape, scale, cotangent):
    """The pooled features, and the features' gradient for `cotangent`."""
    out, gradient = np.zeros_like(cotangent), np.zeros_like(features)
    for r, box in enumerate(boxes):
        x1, y1, x2, y2 = (int(math.copysign(abs(float(v)) + 0.5, v)) for v in box * f32(scale))
        for i, j in np.ndindex(shape):
            rows = _bin(y1, y2, i, shape[0], features.shape[0])
            columns = _bin(x1, x2, j, shape[1], features.shape[1])
            cells = [(y, x) for y in rows for x in columns]
            for c in range(features.shape[2] if cells else 0):
                y, x = max(cells, key=lambda cell, c=c: features[(*cell, c)])  # the first maximum
                out[r, i, j, c] = features[y, x, c]
                gradient[y, x, c] += cotangent[r, i, j, c]
    return out, gradient


def _bin(first, last, i, bins, limit):
    size = f32(max(last - first + 1, 1)) / f32(bins)
    start, end = math.floor(f32(i) * size) + first, math.ceil(f32(i + 1) * size) + first
    return range(max(start, 0), min(end, limit))


def roi_align(features, boxes, shape, scale, ratio, aligned, cotangent):
    out, gradient = np.zeros_like(cotangent), np.zeros_like(features)
    for r, box in enumerate(boxes):
        x1, y1, x2, y2 = box.astype(float) * scale - 0.5 * aligned
        height, width = (side if aligned else max(side, 1) for side in (y2 - y1, x2 - x1))
        for i, j, sy, sx in np.ndindex(*shape, ratio, ratio):
            y = y1 + height / shape[0] * (i + (sy + 0.5) / ratio)
            x = x1 + width / shape[1] * (j + (sx + 0.5) / ratio)
            for row, wy in _neighbours(y, features.shape[0]):
                for column, wx in _neighbours(x, features.shape[1]):
                    out[r, i, j] += wy * wx / ratio**2 * features[row, column]
                    gradient[row, column] += wy * wx / ratio**2 * cotangent[r, i, j]
    return out, gradient


def _neighbours(position, size):
    if position < -1 or position > size:
        return []
    position = max(position, 0)
    low = int(position)
    return (
        [(size - 1, 1)]
        if low >= size - 1
        else [(low, low + 1 - position), (low + 1, position - low)]
    )
