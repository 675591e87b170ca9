"""jrcnn's side of each task."""

from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jrcnn
from benchmarks.cases import Case, roi_inputs, scored_boxes
from benchmarks.timing import Job
from jrcnn import ops
from jrcnn.data.resizing import Resize
from jrcnn.inference.conversion import convert
from jrcnn.inference.model_file import TrainedModel, read_model, write_model
from jrcnn.networks.convolution import convolve
from jrcnn.networks.plain_convolution import Form
from jrcnn.parallel import DataParallel
from jrcnn.training.optimizer import make_optimizer
from jrcnn.training.step import initial_state, train_step

_held: dict[str, Any] = {}  # weights outlive a case, so that each process loads them once


def describe() -> str:
    return f"jax {jax.__version__} on {jax.devices()[0].device_kind}"


def device_peak_bytes() -> int | None:
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def write_random_model(path: Path) -> None:
    config = jrcnn.Config(
        model=jrcnn.ModelConfig(anchor_sizes=(128, 256, 512), min_proposal_size=16)
    )
    classes = tuple(f"class{i}" for i in range(20))
    params = jrcnn.init_params(jrcnn.FasterRCNN(config.model, 20), jax.random.key(0), "none")
    write_model(path, TrainedModel(config.model, Resize.from_config(config.data), classes, params))


def convert_model(source: Path, target: Path) -> None:
    write_model(target, convert(source))


def matrix_product(side: int, precision: str) -> Job:
    a = jnp.ones((side, side), precision)
    return lambda: jnp.dot(a, a).block_until_ready()


def train(case: Case, precision: jrcnn.config.Precision) -> Job:
    config, parallel = case.config, DataParallel(jax.devices()[:1])
    optimizer = make_optimizer(config.train, lambda _: 1e-6)
    if not _held:
        trained = read_model(case.weights)
        model = jrcnn.FasterRCNN(config.model, len(trained.classes), precision)
        state = initial_state(model, config.train, optimizer, jax.device_put(trained.params))
        _held.update(model=model, state=parallel.replicate(state))
    update = parallel.update(partial(train_step, _held["model"], config.train, optimizer))
    resize = Resize.from_config(config.data, _held["model"].backbone.size_divisor)
    images, sizes = resize.stack([case.pixels()] * case.batch)
    boxes = np.stack([case.boxes()] * case.batch)
    truth = jrcnn.GroundTruth(boxes, np.zeros(boxes.shape[:2], np.int32), boxes.any(-1))
    batch = parallel.split(jrcnn.Batch(images, sizes, truth))

    def step() -> None:
        _held["state"], _ = jax.block_until_ready(update(_held["state"], batch))

    return step


def infer(case: Case, precision: jrcnn.config.InferencePrecision) -> Job:
    if not _held:
        _held["detector"] = jrcnn.Detector(read_model(case.weights), precision)
    detector, jpeg = _held["detector"], case.jpeg()
    short_side, long_side = sorted((case.height, case.width))
    detector.resize = replace(detector.resize, short_side=short_side, long_side=long_side)
    if case.batch == 1:
        return lambda: detector.predict([BytesIO(jpeg)])

    def run() -> None:
        inputs = detector.preprocess([BytesIO(jpeg) for _ in range(case.batch)])
        jax.device_get(detector.infer(detector.params, *inputs))

    return run


def convolution(shape: tuple[int, ...], features: int, backward: bool, plain: bool) -> Job:
    def layer(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
        if not plain:
            return convolve(x, kernel, bias, np.array([shape[1:3]]), Form())
        layout = "NHWC", "HWIO", "NHWC"
        y = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
        return jax.nn.relu(y + bias)

    rng, shapes = np.random.default_rng(0), (shape, (3, 3, shape[-1], features), (features,))
    inputs = jax.device_put([rng.standard_normal(s, np.float32) for s in shapes])
    run = jax.jit(jax.grad(lambda *x: layer(*x).sum(), (0, 1, 2)) if backward else layer)
    return lambda: jax.block_until_ready(run(*inputs))


def nms(count: int, keep: int, clustered: bool) -> Job:
    inputs = jax.device_put(scored_boxes(count, clustered))
    return lambda: jax.block_until_ready(ops.nms(*inputs, 0.7, keep))


def roi(name: str, count: int, backward: bool) -> Job:
    def run(features: jax.Array, boxes: jax.Array, gradient: jax.Array) -> Any:
        out, vjp = jax.vjp(partial(getattr(ops, name), boxes=boxes), features)
        return out, vjp(gradient)

    inputs = jax.device_put(roi_inputs(count))
    call = partial(jax.jit(run), *inputs) if backward else partial(getattr(ops, name), *inputs[:2])
    return lambda: jax.block_until_ready(call())
