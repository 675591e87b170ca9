from functools import cache, partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jrcnn import ops
from tests.ops.strategies import eager_and_jitted, masks


@cache
def sampler(budget, max_positive):
    return partial(ops.sample, budget=budget, max_positive=max_positive)


@given(st.integers(0, 99), masks(20), masks(20), st.sampled_from([(8, 2), (8, 8), (8, 0), (32, 8)]))
def test_budgets(seed, used, is_positive, budgets):
    budget, max_positive = budgets
    positive, negative = used & is_positive, used & ~is_positive
    drawn = eager_and_jitted(sampler(*budgets), jax.random.key(seed), positive, negative)

    positives = min(positive.sum(), max_positive)
    total = positives + min(negative.sum(), budget - positives)
    assert drawn.positive.tolist() == [i < positives for i in range(budget)]
    assert drawn.valid.tolist() == [i < total for i in range(budget)]
    assert positive[drawn.indices[:positives]].all()
    assert negative[drawn.indices[positives:total]].all()
    assert len(set(drawn.indices[:total])) == total
    assert not drawn.indices[total:].any()


def test_no_candidates():
    none = np.zeros(0, bool)
    assert not eager_and_jitted(sampler(4, 2), jax.random.key(0), none, none).valid.any()


def test_draws_are_uniform():
    kind, trials = np.arange(60) % 6, 4000
    positive, negative = kind == 0, kind > 1
    keys = jax.random.split(jax.random.key(0), trials)
    drawn = jax.vmap(lambda key: sampler(12, 4)(key, positive, negative))(keys)
    rate = np.bincount(np.ravel(drawn.indices), minlength=60) / trials
    expected = positive * 4 / 10 + negative * 8 / 40
    assert (abs(rate - expected) <= 4 * np.sqrt(expected * (1 - expected) / trials)).all()


def test_more_positives_than_the_budget_is_refused():
    with pytest.raises(ValueError, match="max_positive"):
        sampler(2, 3)(jax.random.key(0), np.ones(4, bool), np.zeros(4, bool))
