"""The learning-rate schedule and the optimizer."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jrcnn.config import TrainConfig


def make_schedule(config: TrainConfig, *, steps: int, batch_size: int) -> optax.Schedule:
    """Linear warm-up, then a rate that falls by tenths, or to 0 along a cosine."""
    peak = min(config.learning_rate * batch_size, config.max_learning_rate)
    warmup = max(min(config.warmup_steps, steps // 5), 1)
    first, second = (round(at * steps) for at in (config.decay_at, config.decay_again_at))

    def schedule(step: Any) -> Any:
        xp: Any = jnp if isinstance(step, Array) else np  # logging the rate waits for no device
        if config.decay == "cosine":
            left = (1 + xp.cos(np.pi * step / steps)) / 2
        else:
            left = xp.where(step < first, 1, 0.1) * xp.where(step < second, 1, 0.1)
        return peak * xp.minimum((step + 1) / warmup, 1) * left

    return schedule


def make_optimizer(config: TrainConfig, schedule: optax.Schedule) -> optax.GradientTransformation:
    optimizer = _at_one_rate(config, schedule)
    if config.backbone_rate == 1:
        return optimizer
    scale = optax.scale(config.backbone_rate)
    return optax.chain(optimizer, optax.masked(scale, _in_backbone))


def _in_backbone(params: Any) -> dict[str, bool]:
    return {part: part in ("trunk", "roi_head") for part in params}


def _at_one_rate(config: TrainConfig, schedule: optax.Schedule) -> optax.GradientTransformation:
    if config.optimizer == "adamw":
        return optax.adamw(schedule, b1=config.momentum, weight_decay=config.weight_decay)
    return optax.chain(
        optax.add_decayed_weights(config.weight_decay), optax.sgd(schedule, config.momentum)
    )
