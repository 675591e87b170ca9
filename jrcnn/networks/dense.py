"""The layers of the RoI head: a fully connected one, whose kernel can be 400 MB, and dropout."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn.initializers import Initializer

from jrcnn.networks.int8 import int8_product, sum_dtype

ROWS_PER_SLICE = 512
LECUN_UNIFORM = nn.initializers.lecun_uniform()


class Dense(nn.Module):
    """`nn.Dense` on `[R, D]`, in the input's dtype. An int8 kernel comes with a `scale`."""

    features: int
    kernel_init: Initializer

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        scale: Array | None = self.get_variable("params", "scale")
        y = matmul(x, kernel) if scale is None else int8_product(matmul, x, kernel, scale)
        return y + bias.astype(x.dtype)[None]


def dropout(x: Array, layer: int, *, rate: float, keys: Array | None) -> Array:
    """Drops from `[B * R, D]` with a key for each image, so that devices draw as one would."""
    if keys is None or rate == 0:
        return x

    def draw(key: Array) -> Array:
        return jax.random.bernoulli(jax.random.fold_in(key, layer), rate, (x.size // len(keys),))

    return jnp.where(jax.vmap(draw)(keys).reshape(x.shape), 0, x / (1 - rate))


def matmul(x: Array, kernel: Array) -> Array:
    if len(kernel) % ROWS_PER_SLICE:
        return _whole(x, kernel)
    return lax.platform_dependent(x, kernel, cpu=_sliced, default=_whole)


def _whole(x: Array, kernel: Array) -> Array:
    return jnp.dot(x, kernel.astype(x.dtype), preferred_element_type=sum_dtype(x))


@jax.custom_vjp
def _sliced(x: Array, kernel: Array) -> Array:
    """XLA repacks a product's kernel into fresh memory; a slice at a time, that stays in cache."""
    wide = jnp.int32 if x.dtype == jnp.int8 else jnp.float32

    def add_slice(i: Array, total: Array) -> Array:
        columns = lax.dynamic_slice_in_dim(x, i * ROWS_PER_SLICE, ROWS_PER_SLICE, axis=1)
        rows = lax.dynamic_slice_in_dim(kernel, i * ROWS_PER_SLICE, ROWS_PER_SLICE)
        return total + jnp.dot(columns, rows.astype(x.dtype), preferred_element_type=wide)

    zero = jnp.zeros((len(x), kernel.shape[1]), wide)
    return lax.fori_loop(0, len(kernel) // ROWS_PER_SLICE, add_slice, zero).astype(sum_dtype(x))


def _sliced_backward(inputs: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    # Written out, since JAX's own rule gives the kernel's gradient transposed.
    x, kernel = inputs
    columns = lax.optimization_barrier(dy.T)  # so that XLA repacks this, not the kernel
    slices = kernel.reshape(-1, ROWS_PER_SLICE, kernel.shape[1])
    dx = lax.map(lambda rows: _whole(rows.astype(dy.dtype), columns), slices)
    return lax.collapse(dx, 0, 2).T, jnp.dot(x.T, dy, preferred_element_type=kernel.dtype)


_sliced.defvjp(lambda x, kernel: (_sliced(x, kernel), (x, kernel)), _sliced_backward)
