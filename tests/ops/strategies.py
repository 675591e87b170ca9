"""Inputs for property tests. Shapes are few, since each new one compiles every primitive again."""

import jax
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

JUNK = st.sampled_from([np.nan, np.inf, -np.inf, 0.0, 3.0, -1e30])


def dense(dtype, shape, elements):
    return arrays(dtype, shape, elements=elements, fill=st.nothing())


@st.composite
def boxes(draw, count, *, low=0, high=12, min_side=-1, max_side=10, step=1.0):
    """Boxes on a coarse grid, so that ties and degenerate boxes are common, and IoU is exact."""
    corner = draw(dense(np.int32, (count, 2), st.integers(low, high)))
    sides = draw(dense(np.int32, (count, 2), st.integers(min_side, max_side)))
    return (np.concatenate([corner, corner + sides], 1) * step).astype(np.float32)


def masks(count):
    mostly = dense(bool, count, st.sampled_from([True, True, True, False]))
    return st.one_of(mostly, dense(bool, count, st.booleans()), st.just(np.zeros(count, bool)))


def pad_with(junk, array, valid):
    return np.where(valid.reshape(-1, *[1] * (array.ndim - 1)), array, junk).astype(array.dtype)


def eager_and_jitted(function, *args):
    """`function`'s result under `disable_jit`, once the compiled function has agreed with it."""
    with jax.disable_jit():
        eager = jax.device_get(function(*args))
    jitted = jax.jit(function)(*args)
    for a, b in zip(jax.tree.leaves(eager), jax.tree.leaves(jitted), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5, equal_nan=False)
    return eager
