"""The inputs that both sides get. They are generated, unless a model and photos are given."""

import json
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from safetensors import safe_open

from jrcnn.config import Config, DataConfig, ModelConfig, load_config

VOC_SCALE = 1.6  # from a usual VOC photo to the size that the network sees


class Case(NamedTuple):
    height: int  # after resizing
    width: int
    batch: int
    recipe: Config
    weights: Path  # a model file
    photo: Path | None

    def __str__(self) -> str:
        batch = f", batch {self.batch}" if self.batch > 1 else ""
        return f"{self.recipe.model.backbone}, {self.height}x{self.width}{batch}"

    @property
    def config(self) -> Config:
        short_side, long_side = sorted((self.height, self.width))
        return replace(self.recipe, data=DataConfig(short_side=short_side, long_side=long_side))

    def pixels(self, scale: float = 1.0) -> np.ndarray:
        noise = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
        picture = Image.open(self.photo).convert("RGB") if self.photo else Image.fromarray(noise)
        return np.array(picture.resize((round(self.width / scale), round(self.height / scale))))

    def jpeg(self) -> bytes:
        file = BytesIO()
        Image.fromarray(self.pixels(VOC_SCALE)).save(file, "JPEG", quality=90)
        return file.getvalue()

    def boxes(self) -> np.ndarray:
        fractions = [[0.1, 0.2, 0.5, 0.9], [0.4, 0.1, 0.9, 0.6], [0.6, 0.6, 0.8, 0.8]]
        return np.float32(fractions) * np.float32([self.width, self.height] * 2)


def peer_file(model_file: Path) -> Path:
    return model_file.with_suffix(".peer.safetensors")


def recipe_of(model_file: Path) -> Config:
    """The backbone's standard recipe with a model's own settings, read without importing JAX."""
    with safe_open(model_file, "numpy") as file:
        header = json.loads(file.metadata()["jrcnn"])
    model = {k: tuple(v) if isinstance(v, list) else v for k, v in header["model"].items()}
    train = load_config("voc" if model["backbone"] == "vgg16" else "coco_r50_fpn").train
    data = DataConfig(short_side=header["resize"]["short_side"])
    return Config(data, ModelConfig(**model), train)


def scored_boxes(count: int, clustered: bool) -> tuple[np.ndarray, np.ndarray]:
    """Boxes on a 600x800 image: anywhere, or jittered around 30 objects as a trained RPN's are."""
    rng = np.random.default_rng(0)
    seeds = 30 if clustered else count
    centres, sides = rng.uniform(0, [800, 600], (seeds, 2)), rng.uniform(30, 400, (seeds, 2))
    which = np.arange(count) % seeds
    centres = centres[which] + sides[which] * rng.normal(0, 0.1, (count, 2))
    sides = sides[which] * np.exp(rng.normal(0, 0.15, (count, 2)))
    boxes = np.concatenate([centres - sides / 2, centres + sides / 2], 1).clip(0, [800, 600] * 2)
    return np.float32(boxes), rng.random(count, np.float32)


def roi_inputs(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """conv5_3's features of a 600x800 image, RoIs, and a gradient for the pooled features."""
    rng = np.random.default_rng(0)
    features = np.maximum(rng.standard_normal((37, 50, 512), np.float32), 0)
    gradient = rng.standard_normal((count, 7, 7, 512), np.float32)
    return features, scored_boxes(count, clustered=False)[0], gradient
