"""3x3 convolution by Winograd's F(4x4, 3x3), for CPUs (Lavin and Gray, 2015).

Each 6x6 tile of the input gives a 4x4 tile of the output, `At @ ((G g Gt) * (Bt d B)) @ A`, with
a quarter of the multiplications. Summed over channels, the elementwise product is 36 matrix
products. Tiles are taken a few rows at a time, so that the temporaries stay in cache.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

BT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
AT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

TILES_PER_BAND = 256


@jax.custom_vjp
def winograd_conv(x: Array, kernel: Array) -> Array:
    """Float32 `[B, H, W, C]` and `[3, 3, C, K]` give `[B, H, W, K]`, with zero padding."""
    return _convolve(x, kernel)


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return _convolve(x, kernel), (x, kernel)


def _backward(inputs: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = inputs
    return _convolve(dy, kernel[::-1, ::-1].swapaxes(2, 3)), _kernel_gradient(x, dy)


winograd_conv.defvjp(_forward, _backward)


def _convolve(x: Array, kernel: Array) -> Array:
    batch, height, width, _ = x.shape
    rows, columns = _tile_grid(x)
    channels = kernel.shape[-1]
    weights = _transform(G, kernel)

    def band(tiles: Array) -> Array:
        y = _transform(AT, _transform(BT, _gather_tiles(x, tiles, halo=1)) @ weights)
        return y.reshape(4, 4, -1, columns, channels).transpose(2, 0, 3, 1, 4)

    y = lax.map(band, _bands(x)).reshape(-1, 4 * columns, channels)[: batch * 4 * rows]
    return y.reshape(batch, 4 * rows, 4 * columns, channels)[:, :height, :width]


def _kernel_gradient(x: Array, dy: Array) -> Array:
    def add_band(total: Array, tiles: Array) -> tuple[Array, None]:
        inputs = _transform(BT, _gather_tiles(x, tiles, halo=1))
        outputs = _transform(AT.T, _gather_tiles(dy, tiles, halo=0))
        return total + jnp.einsum("ijtc,ijtk->ijck", inputs, outputs), None

    zero = jnp.zeros((6, 6, x.shape[-1], dy.shape[-1]), x.dtype)
    return _transform(G.T, lax.scan(add_band, zero, _bands(x))[0])


def _tile_grid(x: Array) -> tuple[int, int]:
    return -(-x.shape[1] // 4), -(-x.shape[2] // 4)


def _bands(x: Array) -> Array:
    """The numbers of all tiles in the batch, in equal bands of whole rows: `[bands, tiles]`."""
    rows, columns = _tile_grid(x)
    rows *= len(x)
    count = -(-rows // max(TILES_PER_BAND // columns, 1))
    return jnp.arange(count * -(-rows // count) * columns).reshape(count, -1)


def _gather_tiles(x: Array, tiles: Array, halo: int) -> Array:
    """4x4 tiles with `halo` pixels around them, zero off the image: `[side, side, tiles, C]`."""
    batch, height, width, channels = x.shape
    rows, columns = _tile_grid(x)
    tiles = tiles[None, None]
    offsets = np.arange(-halo, 4 + halo)
    image = tiles // (rows * columns)
    row = tiles // columns % rows * 4 + offsets[:, None, None]
    column = tiles % columns * 4 + offsets[None, :, None]
    inside = (image < batch) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
    index = jnp.where(inside, (image * height + row) * width + column, 0)
    index = lax.optimization_barrier(index)  # or XLA works it out again for every channel
    pixels = x.reshape(-1, channels).at[index].get(mode="promise_in_bounds")
    return jnp.where(inside[..., None], pixels, 0)


def _transform(matrix: np.ndarray, x: Array) -> Array:
    """`matrix @ x @ matrix.T` over the two leading axes, arranged to need no transpose."""
    m, n = matrix.shape
    left = jnp.asarray(matrix, x.dtype)
    half = (left @ x.reshape(n, -1)).reshape(m, n, -1)
    return (jnp.broadcast_to(left, (m, m, n)) @ half).reshape(m, m, *x.shape[2:])
