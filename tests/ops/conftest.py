import jax
import pytest


@pytest.fixture(scope="package", autouse=True)
def no_rank_promotion():
    with jax.numpy_rank_promotion("raise"):
        yield
