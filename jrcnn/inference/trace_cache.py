"""Keeping traced programs on disk. JAX's own cache spares compiling, but not tracing."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import flax
import jax

from jrcnn.cache import cache_dir
from jrcnn.files import replacing


def cached_jit(function: Callable[..., list], name: str) -> Callable[..., list]:
    """`jax.jit` for a function that gives a list of arrays, and that `name` describes in full."""

    @cache
    def program(tree: Any, *shapes: jax.ShapeDtypeStruct) -> Callable:
        settings = sorted(jax.config.values.items()), jax.default_backend()
        key = repr((name, tree, shapes, settings, _code_digest())).encode()
        path = cache_dir() / "traced" / hashlib.sha256(key).hexdigest()
        with suppress(OSError):
            return jax.jit(jax.export.deserialize(bytearray(path.read_bytes())).call)
        flat = jax.jit(lambda *leaves: function(*tree.unflatten(leaves)))
        exported = jax.export.export(flat)(*shapes)
        # A name of its own, since other processes may be writing the same program.
        own = path.with_suffix(f".{os.getpid()}")
        with suppress(OSError):  # the cache may be read-only
            with replacing(own) as partial:
                partial.write_bytes(exported.serialize())
            own.replace(path)
        return jax.jit(exported.call)

    def call(*inputs: Any) -> list:
        leaves, tree = jax.tree.flatten(inputs)
        return program(tree, *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves))(*leaves)

    return call


@cache
def _code_digest() -> str:
    digest = hashlib.sha256(f"{jax.__version__} {flax.__version__}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
