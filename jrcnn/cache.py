"""Where downloads and compiled programs are kept between runs."""

import os
from pathlib import Path


def cache_dir() -> Path:
    import platformdirs

    return Path(os.environ.get("JRCNN_CACHE") or platformdirs.user_cache_dir("jrcnn")).expanduser()


def download(url: str, sha256: str, folder: Path, unpack: bool = False) -> str | None:
    """Fetches a file into `folder`, unless it is there and whole. Returns what went wrong."""
    import pooch

    name, processor = url.rpartition("/")[2], pooch.Untar(extract_dir=".") if unpack else None
    try:
        pooch.retrieve(url, sha256, name, folder, processor, progressbar=True)
    except (OSError, ValueError) as error:
        return "wrong checksum" if "SHA256" in str(error) else type(error).__name__
    return None


def cache_compilations() -> None:
    """Turns on JAX's persistent compilation cache, unless the user has set it up."""
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
