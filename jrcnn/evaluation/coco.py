"""COCO's twelve figures, as pycocotools computes them for boxes.

Matching is greedy within a photo and a class, so all photos, classes, IoU thresholds and size
ranges take their first detection at once, then their second, and so on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jrcnn.data.records import Prediction, Record
from jrcnn.evaluation.curves import average_precision
from jrcnn.evaluation.overlap import intersections

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)
AREA_RANGES = np.array([[0, 1e10], [0, 32**2], [32**2, 96**2], [96**2, 1e10]])  # all, s, m, l
LIMITS = (1, 10, 100)  # of detections, for each photo and class


class Truth(NamedTuple):
    labels: np.ndarray  # [G]
    crowd: np.ndarray  # [G] may be matched again and again
    ignored: np.ndarray  # [G, ranges]


class Found(NamedTuple):
    labels: np.ndarray  # [D]
    scores: np.ndarray
    ranks: np.ndarray  # within its photo and class
    outside: np.ndarray  # [D, ranges]


class Pairs(NamedTuple):
    """The detections and true boxes that overlap enough to match."""

    found: np.ndarray
    truth: np.ndarray
    iou: np.ndarray


def coco_scores(
    records: Sequence[Record], truths: Sequence[np.ndarray], predictions: Sequence[Prediction]
) -> tuple[dict[int, float], dict[str, float]]:
    """The AP of each label with a box to find, and the figures; -1 where there is no such box."""
    truth, found, pairs = _gather(records, truths, predictions)
    hit, ignored = _match(truth, found, pairs)
    order = np.lexsort((-found.scores, found.labels))
    labels = np.unique(truth.labels[~truth.ignored[:, 0]])
    bounds = np.searchsorted(found.labels[order], np.stack([labels, labels + 1], 1))
    ap = np.full((len(labels), len(AREA_RANGES), len(THRESHOLDS)), np.nan)
    recall = np.full((*ap.shape, len(LIMITS)), np.nan)
    for k, (label, (start, end)) in enumerate(zip(labels, bounds, strict=True)):
        rows, to_find = order[start:end], (~truth.ignored[truth.labels == label]).sum(0)
        hits, counted = (np.moveaxis(x, 0, -1).copy() for x in (hit[rows], ~ignored[rows]))
        for a in np.flatnonzero(to_find):
            for t in range(len(THRESHOLDS)):
                ap[k, a, t] = average_precision(
                    hits[a, t][counted[a, t]], to_find[a], RECALL_POINTS
                )
                ranks = found.ranks[rows[hits[a, t]]]
                recall[k, a, t] = [(ranks < limit).sum() / to_find[a] for limit in LIMITS]

    figures = {"AP": ap[:, 0], "AP50": ap[:, 0, 0], "AP75": ap[:, 0, 5]}
    figures |= {f"AP{size}": ap[:, a] for a, size in enumerate("sml", 1)}
    figures |= {f"AR{limit}": recall[:, 0, :, i] for i, limit in enumerate(LIMITS)}
    figures |= {f"AR{size}": recall[:, a, :, -1] for a, size in enumerate("sml", 1)}
    stats = {k: -1.0 if np.isnan(x).all() else float(np.nanmean(x)) for k, x in figures.items()}
    return dict(zip(labels.tolist(), ap[:, 0].mean(1).tolist(), strict=True)), stats


def _gather(
    records: Sequence[Record], truths: Sequence[np.ndarray], predictions: Sequence[Prediction]
) -> tuple[Truth, Found, Pairs]:
    photos = list(zip(records, truths, predictions, strict=True))
    if len({type(record.own_id) for record in records}) == 1:
        photos.sort(key=lambda photo: photo[0].own_id or 0)  # tied scores go by image id
    parts, num_truth, num_found = [], 0, 0
    for photo in photos:
        truth, found, pairs = _one_photo(*photo)
        parts.append((truth, found, (pairs.found + num_found, pairs.truth + num_truth, pairs.iou)))
        num_truth, num_found = num_truth + len(truth.labels), num_found + len(found.labels)
    a, b, c = (map(np.concatenate, zip(*part, strict=True)) for part in zip(*parts, strict=True))
    return Truth(*a), Found(*b), Pairs(*c)


def _one_photo(record: Record, labels: np.ndarray, found: Prediction) -> tuple[Truth, Found, Pairs]:
    order = np.lexsort((-found.scores, found.labels))
    ranks = np.arange(len(order)) - np.searchsorted(found.labels[order], found.labels[order])
    order, ranks = order[ranks < LIMITS[-1]], ranks[ranks < LIMITS[-1]]
    boxes = found.boxes[order].astype(np.float64)
    areas, true_areas = _areas(boxes), _areas(record.boxes)
    crowd = np.zeros(len(labels), bool) if record.crowd is None else record.crowd

    shared = intersections(boxes, record.boxes)
    d, g = np.nonzero((shared > 0) & (found.labels[order, None] == labels))
    iou = shared[d, g] / np.where(crowd[g], areas[d], areas[d] + true_areas[g] - shared[d, g])
    close = iou >= THRESHOLDS[0]
    outside = _outside(true_areas if record.areas is None else record.areas)
    return (
        Truth(labels, crowd, outside | record.difficult[:, None]),
        Found(found.labels[order], found.scores[order], ranks, _outside(areas)),
        Pairs(d[close], g[close], iou[close]),
    )


def _match(truth: Truth, found: Found, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Which detections are hits, and which count for nothing: `[D, ranges, thresholds]`.

    A detection takes the free box that it overlaps most, the last of equals; an ignored box only
    if no other will do.
    """
    shape = len(AREA_RANGES), len(THRESHOLDS)
    taken = np.zeros((len(truth.labels), *shape), bool)
    hit = np.zeros((len(found.labels), *shape), bool)
    ignored = np.repeat(found.outside[..., None], len(THRESHOLDS), axis=2)  # if it finds nothing
    order = np.lexsort((pairs.truth, pairs.iou, pairs.found, found.ranks[pairs.found]))
    turns = np.flatnonzero(np.diff(found.ranks[pairs.found[order]])) + 1
    for rows in np.split(order, turns) if len(order) else ():
        d, g, iou = (column[rows] for column in pairs)
        free = (iou[:, None, None] >= THRESHOLDS) & (~taken[g] | truth.crowd[g, None, None])
        merit = np.arange(1, len(rows) + 1)[:, None] + len(rows) * ~truth.ignored[g]
        merit = merit[..., None].astype(np.int32) * free
        _, starts, owner = np.unique(d, return_index=True, return_inverse=True)
        pair, a, t = np.nonzero(free & (merit == np.maximum.reduceat(merit, starts)[owner]))
        taken[g[pair], a, t] = True
        ignored[d[pair], a, t] = truth.ignored[g[pair], a]
        hit[d[pair], a, t] = ~truth.ignored[g[pair], a]
    return hit, ignored


def _areas(boxes: np.ndarray) -> np.ndarray:
    # Rounding gives back the width that the file held, which (x + width) - x can miss by a bit.
    return (boxes[:, 2:] - boxes[:, :2]).round(9).prod(1)


def _outside(areas: np.ndarray) -> np.ndarray:
    return (areas[:, None] < AREA_RANGES[:, 0]) | (areas[:, None] > AREA_RANGES[:, 1])
