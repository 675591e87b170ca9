"""The learning-rate schedule and the optimizer."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jrcnn.config import TrainConfig


def make_schedule(config: TrainConfig, *, steps: int, batch_size: int) -> optax.Schedule:
    """Linear warm-up, then a constant rate that falls to a tenth at `decay_at`."""
    peak = min(config.learning_rate * batch_size, config.max_learning_rate)
    warmup = max(min(config.warmup_steps, steps // 5), 1)
    decay_step = round(config.decay_at * steps)

    def schedule(step: Any) -> Any:
        xp: Any = jnp if isinstance(step, Array) else np  # logging the rate waits for no device
        return peak * xp.minimum((step + 1) / warmup, 1) * xp.where(step < decay_step, 1, 0.1)

    return schedule


def make_optimizer(config: TrainConfig, schedule: optax.Schedule) -> optax.GradientTransformation:
    if config.optimizer == "adamw":
        return optax.adamw(schedule, b1=config.momentum, weight_decay=config.weight_decay)
    return optax.chain(
        optax.add_decayed_weights(config.weight_decay), optax.sgd(schedule, config.momentum)
    )
