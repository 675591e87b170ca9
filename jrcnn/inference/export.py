"""A model as a `jax.export` program, with its weights and post-processing."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from PIL import Image

from jrcnn.data.resizing import Resize, Shape
from jrcnn.inference.model_file import TrainedModel
from jrcnn.model.detections import detect
from jrcnn.model.faster_rcnn import FasterRCNN

PLATFORMS = ("cpu", "cuda", "tpu")


def export(trained: TrainedModel, canvas: Shape | None, batch_size: int) -> jax.export.Exported:
    """`call(images, sizes)` gives a dict of `Detections`' fields, which loads without jrcnn.

    With no `canvas` it takes a square that holds any resized photo, and works on only the half or
    so that the photos lie in.
    """
    model = FasterRCNN(trained.config, len(trained.classes))
    crops = [canvas] if canvas else _crops(trained.resize, batch_size)
    height, width = canvas or (max(crops[0]),) * 2

    def infer(images: Array, sizes: Array) -> dict[str, Array]:
        # Keeps XLA from folding the weights' transforms into constants while it compiles.
        params, sizes = lax.optimization_barrier((trained.params, sizes))

        def on(crop: Shape) -> Callable:
            return lambda: detect(model, params, images[:, : crop[0], : crop[1]], sizes)

        fits = (sizes.max(0)[None] <= jnp.array(crops)).all(1)
        found = lax.switch(fits.argmax(), list(map(on, crops)))
        # A photo that is too large gets NaN scores, not the detections of a part of it.
        return found._replace(scores=jnp.where(fits.any(), found.scores, jnp.nan))._asdict()

    dtype = trained.resize.apply(Image.new("RGB", (1, 1))).dtype
    images = jax.ShapeDtypeStruct((batch_size, height, width, 3), dtype)
    sizes = jax.ShapeDtypeStruct((batch_size, 2), np.int32)
    return jax.export.export(jax.jit(infer), platforms=PLATFORMS)(images, sizes)


def describe(trained: TrainedModel, exported: jax.export.Exported) -> dict[str, Any]:
    """What a program needs to know beside the file."""
    images, resize = exported.in_avals[0], trained.resize
    return {
        "format_version": 1,
        "classes": trained.classes,
        "images": {"shape": images.shape, "dtype": str(images.dtype)},
        "resize": {k: getattr(resize, k) for k in ("short_side", "long_side", "mode")},
        "jax": jax.__version__,
    }


def _crops(resize: Resize, batch_size: int) -> list[Shape]:
    short, long = resize.canvas((resize.short_side, resize.long_side))
    mixed = [(long, long)] if batch_size > 1 else []
    return list(dict.fromkeys([(short, long), (long, short), *mixed]))
