"""The fixed-size structures that device code passes around.

Shapes are for one image; a batch adds a leading axis. Whatever a row holds where `valid` is
false, NaN included, changes no output and no gradient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array


class Boxes(NamedTuple):
    boxes: Array  # [N, 4] x1, y1, x2, y2 in resized pixels
    valid: Array  # [N]


class Proposals(NamedTuple):
    boxes: Array  # [N, 4]
    objectness: Array  # [N] the logit, which ranks as the probability does but never saturates
    valid: Array  # [N]


class FirstStage(NamedTuple):
    """What the backbone and the RPN make of an image."""

    features: tuple[Array, ...]  # [h, w, C] for each level, finest first
    objectness_logits: Array  # [anchors, 2] background, object
    deltas: Array  # [anchors, 4]
    size: Array  # [2] the image's height and width on its canvas


class SecondStage(NamedTuple):
    """What the head makes of an image's RoIs. Class 0 is the background."""

    class_logits: Array  # [R, C + 1]
    deltas: Array  # [R, C + 1, 4]
    features: Array  # [R, D] from the head's last hidden layer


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
