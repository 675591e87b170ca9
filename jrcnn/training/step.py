"""One training step: a pure function of the state and one device's share of the batch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jrcnn.config import TrainConfig
from jrcnn.model.faster_rcnn import FasterRCNN, Params
from jrcnn.model.losses import Losses, loss
from jrcnn.model.parameters import merge_params, split_params
from jrcnn.padded import Batch
from jrcnn.parallel import device_index, mean_over_devices

MAX_CHECKED_SIZE = 2**20


class TrainState(NamedTuple):
    step: Array
    trainable: Params
    frozen: Params  # kept apart, so that they cost no backward pass, momentum or decay
    optimizer: optax.OptState

    @property
    def params(self) -> Params:
        return merge_params(self.trainable, self.frozen)


def initial_state(
    model: FasterRCNN, config: TrainConfig, optimizer: optax.GradientTransformation, params: Params
) -> TrainState:
    # Random layers are not worth freezing.
    from_scratch = config.pretrained.lower() == "none" and config.init is None
    starts = () if from_scratch else model.backbone.frozen + config.frozen_starts
    trainable, frozen = split_params(params, starts)
    return TrainState(jnp.int32(0), trainable, frozen, jax.jit(optimizer.init)(trainable))


def train_step(
    model: FasterRCNN,
    config: TrainConfig,
    optimizer: optax.GradientTransformation,
    state: TrainState,
    batch: Batch,
) -> tuple[TrainState, Losses]:
    """A step whose loss or gradient is not finite changes no weight, and reports NaN losses."""
    key = jax.random.fold_in(jax.random.key(config.seed), state.step)

    def objective(trainable: Params, part: Batch, offset: Array | int) -> tuple[Array, Losses]:
        params = merge_params(trainable, state.frozen)
        first_position = device_index() * len(batch.images) + offset
        return loss(model, config.loss, params, part, key, first_position=first_position)

    gradient = partial(jax.grad(objective, has_aux=True), state.trainable)
    gradients, losses = mean_over_devices(_mean_over_parts(gradient, batch, config.accumulate))
    finite = _looks_finite((gradients, losses))
    # The optimizer sees a zero gradient: putting back its old state would need a copy of that.
    kept = partial(jax.tree.map, lambda x: jnp.where(finite, x, 0))
    updates, optimizer_state = optimizer.update(kept(gradients), state.optimizer, state.trainable)
    trainable = optax.apply_updates(state.trainable, kept(updates))
    losses = jax.tree.map(lambda x: jnp.where(finite, x, jnp.nan), losses)
    return TrainState(state.step + 1, trainable, state.frozen, optimizer_state), losses


def _looks_finite(tree: Any) -> Array:
    """Reads only the small arrays, or fc6's gradient would be held through the backward pass.

    A NaN in a large kernel's gradient comes from its layer's input, and so reaches the output
    layers' kernels too, or from its output's gradient, and so reaches its bias.
    """
    small = [x for x in jax.tree.leaves(tree) if x.size <= MAX_CHECKED_SIZE]
    return jnp.isfinite(jnp.stack([x.sum(dtype=jnp.float32) for x in small])).all()


def _mean_over_parts(function: Callable[[Batch, Any], Any], batch: Batch, count: int) -> Any:
    """Calls `function(part, offset)` on one part of the batch after another, to save memory."""
    if count == 1:
        return function(batch, 0)
    size = len(batch.images) // count

    def call(i: Array) -> Any:
        part = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, i * size, size), batch)
        return function(part, i * size)

    def add(i: Array, total: Any) -> Any:
        return jax.tree.map(lambda mean, x: mean + x / count, total, call(i))

    return lax.fori_loop(0, count, add, jax.tree.map(jnp.zeros_like, jax.eval_shape(call, 0)))
