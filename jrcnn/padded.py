"""The fixed-size structures that device code passes around.

Shapes are for one image; a batch adds a leading axis. Whatever a row holds where `valid` is
false, NaN included, changes no output and no gradient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array


class Boxes(NamedTuple):
    """Anchors or proposals."""

    boxes: Array  # [N, 4] x1, y1, x2, y2 in resized pixels
    valid: Array  # [N]


class GroundTruth(NamedTuple):
    boxes: Array  # [G, 4]
    labels: Array  # [G] 0..C-1
    valid: Array  # [G]


class Detections(NamedTuple):
    """Valid rows come first, by falling score. Padding is zero."""

    boxes: Array  # [D, 4]
    scores: Array  # [D]
    labels: Array  # [D] 0..C-1
    valid: Array  # [D]


class Batch(NamedTuple):
    images: Array  # [B, H, W, 3] uint8 RGB, each in the top left corner of the canvas
    sizes: Array  # [B, 2] height and width of each image on the canvas
    truth: GroundTruth


def per_image(function: Callable) -> Callable:
    """`jax.vmap`, but not for a batch of one: batched loops are slower to trace and to run."""

    def mapped(*batches: Any) -> Any:
        if len(jax.tree.leaves(batches)[0]) > 1:
            return jax.vmap(function)(*batches)
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], batches)))

    return mapped
