import jax
import numpy as np
import pytest
from jax import lax

from jrcnn.networks.convolution import conv3x3
from tests.helpers import assert_trees_close


def plain(x, kernel):
    return lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def with_gradients(convolve, x, kernel, cotangent):
    y, backward = jax.vjp(convolve, x, kernel)
    return y, *backward(cotangent)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 16), (2, 7, 9, 3), (3, 13, 6, 32), (2, 75, 61, 16), (1, 9, 11, 512)]
)
def test_values_and_gradients_equal_the_plain_convolutions(shape):
    rng = np.random.default_rng(0)
    shapes = shape, (3, 3, shape[-1], 24), (*shape[:-1], 24)
    inputs = [rng.standard_normal(s, np.float32) for s in shapes]
    run = jax.jit(with_gradients, static_argnums=0)
    assert_trees_close(run(conv3x3, *inputs), run(plain, *inputs), 1e-4)


def test_bfloat16_loses_no_more_than_its_own_rounding():
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in ((1, 12, 12, 64), (3, 3, 64, 16)))
    y = conv3x3(x.astype(jax.numpy.bfloat16), kernel)
    assert y.dtype == jax.numpy.bfloat16
    assert_trees_close(y, plain(x, kernel), 1e-2)


def test_an_export_made_on_a_cpu_carries_each_platforms_own_path():
    inputs = np.zeros((1, 8, 8, 64), "f"), np.zeros((3, 3, 64, 64), "f")
    for platform in ("cpu", "cuda", "tpu"):
        text = jax.export.export(conv3x3, platforms=[platform])(*inputs).mlir_module()
        assert ("stablehlo.convolution" in text) == (platform != "cpu")
