"""Where downloads and compiled programs are kept between runs."""

import os
from pathlib import Path


def cache_dir() -> Path:
    import platformdirs

    return Path(os.environ.get("JRCNN_CACHE") or platformdirs.user_cache_dir("jrcnn")).expanduser()


def cache_compilations() -> None:
    """Turns on JAX's persistent compilation cache, unless the user has set it up."""
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
