"""3x3 convolution by Winograd's minimal filtering, for CPUs (Lavin and Gray, 2015).

An input tile `d` of side `m + 2` gives an output tile of side `m`, `At ((G g Gt) * (Bt d B)) A`,
with a quarter of the multiplications at `m = 4` and a fifth at `m = 6`. Summed over channels, the
elementwise products are matrix products. An image is taken in bands of a few tile rows, so that
the temporaries stay in cache. The transforms magnify rounding, so all of it is float32.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jrcnn.ops.gather import take_rows

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # where tiles are evaluated as polynomials, with infinity
TILES_PER_BAND = 256


class Matrices(NamedTuple):
    bt: np.ndarray
    g: np.ndarray
    at: np.ndarray


class Bands(NamedTuple):
    """Equal bands that cover each image of a batch. An image's last may overlap the one above."""

    side: int  # of an output tile
    rows: int  # tiles down a band
    columns: int  # tiles across it
    height: int  # of a band, in pixels
    per_image: int


@cache
def matrices(side: int) -> Matrices:
    """The Cook-Toom construction: evaluate at `side + 2` points, multiply, interpolate."""

    def evaluation(terms: int) -> np.ndarray:
        finite = np.vander(POINTS[: side + 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    return Matrices(np.linalg.inv(evaluation(side + 2)).T, evaluation(3), evaluation(side).T)


def tile_side(inputs: int, outputs: int) -> int:
    # Larger tiles save arithmetic, but make the transformed kernel larger too.
    return 6 if inputs * outputs < 512 * 512 else 4


def transform_kernel(kernel: Array) -> Array:
    """`[3, 3, C, K]` gives `[m + 2, m + 2, C, K]`."""
    return _transform_at_once(matrices(tile_side(*kernel.shape[2:])).g, kernel.astype(jnp.float32))


def convolve(
    x: Array, weights: Array, finish: Callable[[Array, Array, Array], Array], shrink: int = 1
) -> Array:
    """Convolves `[B, H, W, C]`, zero-padded, with a transformed kernel.

    `finish(band, image, top)` turns `[1, rows, W, K]` of the result into what is stored, while
    it is in cache. It may shrink both sides `shrink` times.
    """
    batch, height, width, _ = x.shape
    height, width, channels = height // shrink * shrink, width // shrink * shrink, weights.shape[-1]
    bands = _bands(height, width, side=len(weights) - 2)
    bt, _, at = matrices(bands.side)

    def add_band(i: Array, out: Array) -> Array:
        image, top = i // bands.per_image, i % bands.per_image * bands.height
        top = jnp.minimum(top, height - bands.height)
        y = _transform(at, _transform(bt, _tiles(x, bands, image, top, halo=1)) @ weights)
        y = y.reshape(bands.side, bands.side, bands.rows, bands.columns, channels)
        y = y.transpose(2, 0, 3, 1, 4).reshape(1, bands.rows * bands.side, -1, channels)
        y = finish(y[:, : bands.height, :width], image, top).astype(x.dtype)
        return lax.dynamic_update_slice(out, y, (image, top // shrink, 0, 0))

    # Any value will do. One from `x` keeps XLA from allocating every layer's result at the start.
    out = jnp.full((batch, height // shrink, width // shrink, channels), x[0, 0, 0, 0])
    return lax.fori_loop(0, batch * bands.per_image, add_band, out)


def kernel_gradient(x: Array, dy: Array) -> Array:
    """The gradient of the `[3, 3, C, K]` kernel, given the input and the result's gradient."""
    batch, height, width, inputs = x.shape
    side = tile_side(inputs, dy.shape[-1])
    bands = _bands(height, width, side)
    bt, g, at = matrices(side)

    def band(i: Array) -> Array:
        place = i // bands.per_image, i % bands.per_image * bands.height
        tiles = _transform(bt, _tiles(x, bands, *place, halo=1))
        gradients = _transform(at.T, _tiles(dy, bands, *place, halo=0))
        return _transform_at_once(g.T, jnp.einsum("ijtc,ijtk->ijck", tiles, gradients))

    zero = jnp.zeros((3, 3, inputs, dy.shape[-1]))
    return lax.fori_loop(0, batch * bands.per_image, lambda i, total: total + band(i), zero)


def _bands(height: int, width: int, side: int) -> Bands:
    rows, columns = -(-height // side), -(-width // side)
    count = -(-rows // max(TILES_PER_BAND // columns, 1))
    rows = -(-rows // count)
    return Bands(side, rows, columns, min(rows * side, height), count)


def _tiles(x: Array, bands: Bands, image: Array, top: Array, halo: int) -> Array:
    """A band's tiles with `halo` pixels around each, zero off the image: `[n, n, tiles, C]`."""
    _, height, width, channels = x.shape
    n = bands.side + 2 * halo
    rows, columns = (np.arange(count) * bands.side - halo for count in (bands.rows, bands.columns))
    row = top + np.add.outer(np.arange(n), rows.repeat(bands.columns))[:, None]
    column = np.add.outer(np.arange(n), np.tile(columns, bands.rows))[None]
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    index = jnp.where(inside, (image * height + row) * width + column, -1)
    index = lax.optimization_barrier(index)  # or XLA works it out again for every channel
    pixels = take_rows(x.reshape(-1, channels), jnp.maximum(index, 0))
    return jnp.where(index[..., None] >= 0, pixels, 0).astype(jnp.float32)


def _transform(matrix: np.ndarray, x: Array) -> Array:
    """`matrix @ x @ matrix.T` over the two leading axes, arranged to need no transpose."""
    m, n = matrix.shape
    left = jnp.asarray(matrix, jnp.float32)
    half = (left @ x.reshape(n, -1)).reshape(m, n, -1)
    return (jnp.broadcast_to(left, (m, m, n)) @ half).reshape(m, m, *x.shape[2:])


def _transform_at_once(matrix: np.ndarray, x: Array) -> Array:
    """The same as one product: more arithmetic, but no temporary, for what exceeds the cache."""
    m, n = matrix.shape
    both = jnp.asarray(np.kron(matrix, matrix), jnp.float32)
    return (both @ x.reshape(n * n, -1)).reshape(m, m, *x.shape[2:])
