"""Box geometry. Boxes are `[..., 4]` arrays of `x1, y1, x2, y2`; results are float32."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

Size = Array | tuple[ArrayLike, ArrayLike]  # height, width

UNIT_STDS = (1.0, 1.0, 1.0, 1.0)
MAX_LOG_SCALE = math.log(1000 / 16)  # keeps `exp` finite on an untrained network's output


def corners(boxes: ArrayLike) -> tuple[Array, ...]:
    """Splits `[..., 4]` into four float32 arrays of shape `[...]`."""
    boxes = jnp.asarray(boxes, jnp.float32)
    if boxes.shape[-1:] != (4,):
        raise ValueError(f"boxes must have shape [..., 4], not {boxes.shape}")
    return tuple(boxes[..., i] for i in range(4))


def box_area(boxes: ArrayLike) -> Array:
    """Area of each box; 0 if its corners are reversed."""
    x1, y1, x2, y2 = corners(boxes)
    return jnp.maximum(x2 - x1, 0) * jnp.maximum(y2 - y1, 0)


def box_iou(a: ArrayLike, b: ArrayLike) -> Array:
    """Intersection over union of every pair: `[N, 4]` and `[M, 4]` give `[N, M]`.

    A box without area, or with a NaN in it, has IoU 0 with every box, and no gradient.
    """
    # Without the barrier, XLA prepares each box again for every pair.
    return planar_iou(*lax.optimization_barrier((planar(a), planar(b))))


def planar(boxes: ArrayLike) -> Array:
    """`[N, 4]` as `[5, N]` rows of x1, y1, x2, y2 and area, which vectorize well."""
    boxes = finite_boxes(boxes)
    return jnp.stack([*corners(boxes), box_area(boxes)])


def planar_iou(a: Array, b: Array) -> Array:
    ax1, ay1, ax2, ay2, a_area = a[..., :, None]
    bx1, by1, bx2, by2, b_area = b[..., None, :]
    width = _larger(_smaller(ax2, bx2) - _larger(ax1, bx1), 0)
    height = _larger(_smaller(ay2, by2) - _larger(ay1, by1), 0)
    intersection = width * height
    union = a_area + b_area - intersection
    # A fused multiply-add can round the union below the intersection.
    return _smaller(intersection / jnp.where(union > 0, union, 1), 1)


def clip_boxes(boxes: ArrayLike, size: Size) -> Array:
    """Clips to an image of `size = (height, width)`."""
    height, width = size
    limits = (width, height, width, height)
    return jnp.stack(
        [jnp.clip(x, 0, top) for x, top in zip(corners(boxes), limits, strict=True)], -1
    )


def boxes_inside(boxes: ArrayLike, size: Size, *, border: float = 0.0) -> Array:
    """Whether each box reaches at most `border` pixels past an image of `(height, width)`."""
    height, width = size
    x1, y1, x2, y2 = corners(boxes)
    return (x1 >= -border) & (y1 >= -border) & (x2 <= width + border) & (y2 <= height + border)


def encode_boxes(
    boxes: ArrayLike, references: ArrayLike, *, stds: Sequence[float] = UNIT_STDS
) -> Array:
    """The deltas `dx, dy, dw, dh` that move `references` onto `boxes`, divided by `stds`.

    A side that is not positive counts as 1, so that values and gradients stay finite.
    """
    x, y, w, h = _centre_and_sides(finite_boxes(boxes))
    rx, ry, rw, rh = _centre_and_sides(finite_boxes(references))
    w, h, rw, rh = (jnp.where(side > 0, side, 1) for side in (w, h, rw, rh))
    deltas = ((x - rx) / rw, (y - ry) / rh, jnp.log(w / rw), jnp.log(h / rh))
    return jnp.stack([delta / std for delta, std in zip(deltas, stds, strict=True)], -1)


def decode_boxes(
    deltas: ArrayLike, references: ArrayLike, *, stds: Sequence[float] = UNIT_STDS
) -> Array:
    """The inverse of `encode_boxes`, except that a side grows at most 1000 / 16 times."""
    dx, dy, dw, dh = (delta * std for delta, std in zip(corners(deltas), stds, strict=True))
    rx, ry, rw, rh = _centre_and_sides(finite_boxes(references))
    x, y = rx + dx * rw, ry + dy * rh
    half_w = 0.5 * rw * jnp.exp(jnp.minimum(dw, MAX_LOG_SCALE))
    half_h = 0.5 * rh * jnp.exp(jnp.minimum(dh, MAX_LOG_SCALE))
    return jnp.stack([x - half_w, y - half_h, x + half_w, y + half_h], -1)


def _centre_and_sides(boxes: Array) -> tuple[Array, Array, Array, Array]:
    x1, y1, x2, y2 = corners(boxes)
    return 0.5 * (x1 + x2), 0.5 * (y1 + y2), x2 - x1, y2 - y1


def finite_boxes(boxes: ArrayLike) -> Array:
    """Zeroes boxes that hold a NaN or an infinity: behind a later mask they poison gradients."""
    boxes = jnp.asarray(boxes, jnp.float32)
    return jnp.where(jnp.isfinite(boxes).all(-1, keepdims=True), boxes, 0)


def _larger(a: Array, b: ArrayLike) -> Array:
    return jnp.where(a > b, a, b)  # twice as fast on CPUs as `maximum`, which looks for NaN


def _smaller(a: Array, b: ArrayLike) -> Array:
    return jnp.where(a < b, a, b)
