"""One training step: a pure function of the state and one device's share of the batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrcnn.config import TrainConfig
from jrcnn.model.faster_rcnn import FasterRCNN, Params
from jrcnn.model.losses import Losses, loss
from jrcnn.model.parameters import merge_params, split_params
from jrcnn.padded import Batch
from jrcnn.training.parallel import device_index, mean_over_devices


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
    from_scratch = config.pretrained.lower() == "none"  # random layers are not worth freezing
    trainable, frozen = split_params(params, () if from_scratch else model.backbone.frozen)
    return TrainState(jnp.int32(0), trainable, frozen, jax.jit(optimizer.init)(trainable))


def train_step(
    model: FasterRCNN,
    config: TrainConfig,
    optimizer: optax.GradientTransformation,
    state: TrainState,
    batch: Batch,
) -> tuple[TrainState, Losses]:
    key = jax.random.fold_in(jax.random.key(config.seed), state.step)
    first_position = device_index() * len(batch.images)

    def objective(trainable: Params) -> tuple[Array, Losses]:
        params = merge_params(trainable, state.frozen)
        return loss(model, config.loss, params, batch, key, first_position=first_position)

    gradients, losses = mean_over_devices(jax.grad(objective, has_aux=True)(state.trainable))
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.trainable)
    trainable = optax.apply_updates(state.trainable, updates)
    return TrainState(state.step + 1, trainable, state.frozen, optimizer_state), losses
