from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jrcnn.networks.convolution import convolve
from jrcnn.networks.dense import dropout, matmul
from jrcnn.networks.int8 import int8_product, quantize_kernel
from jrcnn.networks.plain_convolution import Form, zero_outside
from jrcnn.networks.winograd import transform_kernel
from tests.helpers import assert_trees_close


def plain(x, kernel, bias, extents, form):
    layout, rim = ("NHWC", "HWIO", "NHWC"), [(len(kernel) // 2,) * 2] * 2
    y = lax.conv_general_dilated(x, kernel, (form.stride,) * 2, rim, None, None, layout) + bias
    y, extents = jax.nn.relu(y) if form.relu else y, -(-extents // form.stride)
    if form.pool:
        y = lax.reduce_window(y, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return zero_outside(y, extents // 2 if form.pool else extents)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def with_gradients(function, inputs, cotangent):
    y, backward = jax.vjp(function, *inputs)
    return function(*inputs), y, *backward(cotangent)


@pytest.mark.parametrize(
    ("shape", "size", "features", "form"),
    [
        ((1, 2, 3, 3), 3, 8, Form()),
        ((3, 13, 7, 32), 3, 24, Form(pool=True)),
        ((2, 131, 101, 4), 3, 8, Form(pool=True)),  # several bands, the last of which overlaps
        ((1, 27, 29, 512), 3, 512, Form()),  # the smaller tile
        ((2, 13, 9, 8), 3, 8, Form(relu=False)),
        ((3, 7, 7, 8), 3, 8, Form()),  # stacked
        ((2, 9, 5, 128), 3, 8, Form()),  # unfolded
        ((2, 13, 10, 8), 3, 8, Form(stride=2)),
        ((2, 13, 10, 8), 1, 8, Form(stride=2, relu=False)),
        ((1, 300, 400, 3), 7, 4, Form(stride=2)),  # too large to unfold
    ],
)
def test_values_and_gradients_equal_the_plain_layers(shape, size, features, form):
    inputs = normal(shape, (size, size, shape[-1], features), (features,))
    extents = np.array([shape[1:3], (6, 5), (1, 7)][: shape[0]])
    fast, slow = (partial(f, extents=extents, form=form) for f in (convolve, plain))
    y = slow(*inputs)
    cotangent = normal(y.shape)[0] * (y > 0.01 if form.relu else 1)  # rounding tips a ReLU near 0
    run = jax.jit(with_gradients, static_argnums=0)
    assert_trees_close(run(fast, inputs, cotangent), run(slow, inputs, cotangent), 1e-4)


def test_the_other_forms_lose_no_more_than_their_own_rounding():
    x, kernel, bias = normal((2, 12, 12, 64), (3, 3, 64, 16), (16,))
    x[1] *= 100
    rest = bias, np.array([[12, 12]] * 2), Form(pool=True)
    exact = list(plain(x, kernel, *rest))
    values, scale = quantize_kernel(kernel)
    halved = convolve(x.astype(jnp.bfloat16), kernel, *rest)
    assert halved.dtype == jnp.bfloat16
    assert_trees_close(list(halved), exact, 1e-2)
    assert_trees_close(list(convolve(x, values, *rest, scale=scale)), exact, 2e-2)
    assert_trees_close(list(convolve(x, 0 * kernel, *rest, transform_kernel(kernel))), exact, 1e-4)


def test_an_export_made_on_a_cpu_carries_each_platforms_own_path():
    inputs = *normal((1, 12, 12, 64), (3, 3, 64, 64), (64,)), np.array([[12, 12]]), Form()
    for platform in ("cpu", "cuda", "tpu"):
        text = jax.export.export(convolve, platforms=[platform])(*inputs).mlir_module()
        assert ("stablehlo.convolution" in text) == (platform != "cpu")


def test_the_sliced_product_equals_the_plain_one():
    x, kernel, cotangent = normal((5, 1536), (1536, 7), (5, 7))
    fast, slow = (with_gradients(f, (x, kernel), cotangent) for f in (matmul, jnp.dot))
    assert_trees_close(fast, slow, 1e-5)
    assert_trees_close(int8_product(matmul, x, *quantize_kernel(kernel)), x @ kernel, 3e-2)


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [
        (matmul, [(5, 1024), (1024, 7)]),
        (
            partial(convolve, extents=np.array([[12, 11]]), form=Form(pool=True)),
            [(1, 12, 12, 8), (3, 3, 8, 8), (8,)],
        ),
    ],
    ids=["sliced", "pooled"],
)
def test_bfloat16_gradients_are_near_those_in_float32(layer, shapes):
    x, *weights = normal(*shapes)
    x = jnp.asarray(x, jnp.bfloat16)
    gradients = jax.jit(jax.grad(lambda x, weights: (layer(x, *weights) ** 2).sum(), (0, 1)))
    halved = gradients(x, weights)
    assert halved[0].dtype == jnp.bfloat16
    assert_trees_close(halved, gradients(x.astype(jnp.float32), weights), 1e-2)


def test_dropout_keeps_the_mean_and_differs_by_image_and_layer():
    drop = partial(
        dropout, np.ones((2, 20000)), rate=0.25, keys=jax.random.split(jax.random.key(0))
    )
    rows = np.concatenate([drop(6), drop(7)])
    assert len(np.unique(rows, axis=0)) == 4
    assert (rows == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert rows.mean() == pytest.approx(1, abs=0.01)
