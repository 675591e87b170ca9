import re
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import optax
import pytest

import jrcnn
from jrcnn.model.detections import detect
from jrcnn.model.parameters import flatten, param_shapes, unflatten
from jrcnn.parallel import DataParallel
from jrcnn.training.optimizer import make_optimizer, make_schedule
from jrcnn.training.step import initial_state, train_step
from tests.helpers import DEMO, assert_trees_close, random_batch, tiny_model, tiny_params

SGD = jrcnn.TrainConfig(pretrained="none", loss=replace(DEMO.train.loss, dropout=0.5))
BATCH = random_batch([(48, 64), (41, 64), (48, 50), (44, 44)], (48, 64), [3, 0, 1, 2])


def change_in_weights(num_devices, precision="float32", accumulate=1):
    model, optimizer = tiny_model().clone(precision=precision), make_optimizer(SGD, lambda _: 1.0)
    params, parallel = tiny_params(model), DataParallel(jax.devices("cpu")[:num_devices])
    state = parallel.replicate(initial_state(model, SGD, optimizer, params))
    update = parallel.update(
        partial(train_step, model, replace(SGD, accumulate=accumulate), optimizer)
    )
    new, losses = update(state, parallel.split(BATCH))
    assert state.trainable["rpn"]["conv"]["kernel"].is_deleted()  # donated
    assert all(x.dtype == np.float32 for x in jax.tree.leaves((new.params, losses)))
    return jax.tree.map(np.subtract, jax.device_get(new.params), params), losses


@pytest.fixture(scope="module")
def on_one_device():
    return change_in_weights(1)


@pytest.mark.parametrize("num_devices", [2, 4])
def test_the_update_does_not_depend_on_the_number_of_devices(on_one_device, num_devices):
    assert_trees_close(change_in_weights(num_devices), on_one_device, 1e-4)


def test_accumulating_gives_the_same_update(on_one_device):
    assert_trees_close(change_in_weights(2, accumulate=2), on_one_device, 1e-4)


@pytest.mark.slow
def test_bfloat16_moves_the_same_way(on_one_device):
    change, losses = change_in_weights(1, "bfloat16")
    a, b = (np.concatenate(jax.tree.leaves(x), axis=None) for x in (change, on_one_device[0]))
    assert 0.95 < a @ b / np.linalg.norm(a) / np.linalg.norm(b) < 1
    assert float(losses.total) == pytest.approx(float(on_one_device[1].total), rel=0.1)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_vgg16_lowers_for_accelerators_without_host_callbacks(platform):
    config = jrcnn.TrainConfig(precision="bfloat16")
    model = jrcnn.FasterRCNN(jrcnn.ModelConfig(), 20, config.precision)
    optimizer = make_optimizer(config, make_schedule(config, steps=100, batch_size=2))
    params = unflatten(param_shapes(model))
    state = jax.eval_shape(partial(initial_state, model, config, optimizer), params)
    parallel = DataParallel(jax.devices("cpu")[:2])
    batch = random_batch([(600, 800)] * 2, (608, 800), [1, 2])
    export = partial(jax.export.export, platforms=[platform])
    update = parallel.update(partial(train_step, model, config, optimizer))
    step = export(update)(state, parallel.split(batch)).mlir_module()
    infer = export(jax.jit(partial(detect, model)))(params, batch.images, batch.sizes).mlir_module()

    assert "conv1_1" not in str(jax.tree.structure(state.optimizer))
    for text in (step, infer):
        assert not re.search(
            r"custom_call @\S*callback|stablehlo\.(send|recv|infeed|outfeed)", text
        )
        convolutions = re.findall(r"stablehlo\.convolution.*", text)
        assert convolutions and all(line.count("xbf16>") == 3 for line in convolutions)


def test_the_schedule():
    paper = make_schedule(jrcnn.TrainConfig(), steps=70_000, batch_size=1)
    rates = [float(paper(step)) for step in (0, 49, 99, 49_999, 50_000)]
    assert rates == pytest.approx([1e-5, 5e-4, 1e-3, 1e-3, 1e-4])
    scaled = [make_schedule(jrcnn.TrainConfig(), steps=1000, batch_size=b)(500) for b in (4, 64)]
    assert list(map(float, scaled)) == pytest.approx([4e-3, 1e-2])


def test_sgd_adds_decay_to_the_gradient_before_momentum():
    optimizer, weight = make_optimizer(jrcnn.TrainConfig(), lambda _: 0.1), np.float32(1000)
    first, state = optimizer.update(np.float32(1), optimizer.init(weight), weight)
    second, _ = optimizer.update(np.float32(1), state, weight)
    assert [float(first), float(second)] == pytest.approx([-0.15, -0.15 * 1.9])


def test_the_other_decays():
    twice = jrcnn.TrainConfig(decay_at=0.6, decay_again_at=0.8)
    for config, expected in [
        (twice, [1, 0.1, 0.01]),
        (replace(twice, decay="cosine"), [0.5, 0.25, 0]),
    ]:
        schedule = make_schedule(config, steps=3000, batch_size=1)
        rates = [float(schedule(step)) * 1e3 for step in (1500, 2000, 2999)]
        assert rates == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "moments", "counts"),
    [
        ("sgd", ["[1][0].trace"], ["[1][1].count"]),
        ("adamw", ["[0].mu", "[0].nu"], ["[0].count", "[2].count"]),
    ],
)
def test_the_state_has_the_paths_that_released_checkpoints_hold(name, moments, counts):
    optimizer = make_optimizer(jrcnn.TrainConfig(optimizer=name), lambda _: 1.0)
    state = initial_state(tiny_model(), SGD, optimizer, {"w": np.zeros(1, np.float32)})
    expected = {".step", ".trainable['w']", *(f".optimizer{path}" for path in counts)}
    expected |= {f".optimizer{path}['w']" for path in moments}
    assert {jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(state)} == expected


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_the_backbone_learns_at_its_own_rate(name):
    params = {part: {"w": np.float32(2)} for part in ("trunk", "roi_head", "rpn", "predictor")}

    def updates(**settings):
        optimizer = make_optimizer(jrcnn.TrainConfig(optimizer=name, **settings), lambda _: 0.1)
        found, _ = optimizer.update(params, optimizer.init(params), params)
        return np.array([found[part]["w"] for part in params])

    assert updates(backbone_rate=0.25) / updates() == pytest.approx([0.25, 0.25, 1, 1])


def test_layers_are_frozen_by_how_their_paths_begin_unless_they_are_random():
    model, config = tiny_model(), jrcnn.TrainConfig(frozen="trunk/conv3, */fc6")
    state_of = partial(initial_state, model, optimizer=optax.identity(), params=tiny_params(model))
    layers = {path.rpartition("/")[0] for path in flatten(state_of(config).frozen)}
    assert layers == {"trunk/conv3_1", "trunk/conv3_2", "roi_head/fc6"}
    assert not state_of(replace(config, pretrained="none")).frozen
