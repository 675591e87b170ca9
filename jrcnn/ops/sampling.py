"""Drawing a fixed budget of training examples from masked candidates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike


class Sample(NamedTuple):
    """`budget` slots: the positives, then the negatives, then padding (index 0)."""

    indices: Array
    positive: Array
    valid: Array


def sample(
    key: Array, positive: ArrayLike, negative: ArrayLike, *, budget: int, max_positive: int
) -> Sample:
    """Draws up to `max_positive` positives, then negatives to fill `budget`.

    `positive` and `negative` are disjoint `[N]` masks. Draws are uniform, without replacement.
    """
    if not 0 <= max_positive <= budget:
        raise ValueError(f"max_positive must be from 0 to budget ({budget}), not {max_positive}")
    positive, negative = jnp.asarray(positive), jnp.asarray(negative)
    priority = jax.random.uniform(key, positive.shape)
    num_positive = jnp.minimum(positive.sum(), max_positive)

    slots = jnp.arange(budget)
    is_positive = slots < num_positive
    valid = slots < num_positive + negative.sum()
    positives = _highest(priority, positive, budget)
    negatives = _highest(priority, negative, budget)[jnp.maximum(slots - num_positive, 0)]
    indices = jnp.where(is_positive, positives, negatives)
    return Sample(jnp.where(valid, indices, 0), is_positive, valid)


def _highest(priority: Array, mask: Array, count: int) -> Array:
    masked = jnp.where(mask, priority, -1)
    padded = jnp.pad(masked, (0, max(count - mask.size, 0)), constant_values=-1)
    return lax.top_k(padded, count)[1]
