"""VOC as tensorflow-datasets prepares it. Reading it needs no TensorFlow; preparing it does."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from jrcnn.data.dataset import Dataset
from jrcnn.data.formats.voc import from_voc_pixels
from jrcnn.data.records import Record
from jrcnn.errors import InputError

YEARS = ("2007", "2012")
TFDS_SPLITS = {
    "train": ["train"],
    "val": ["validation"],
    "trainval": ["train", "validation"],
    "test": ["test"],
}


def open_tfds(source: str | Path) -> Dataset:
    """`source` is a name such as voc/2007, or the directory of a prepared data set."""
    if isinstance(source, str) and source not in ("voc", *(f"voc/{year}" for year in YEARS)):
        raise InputError(f"tfds:{source} is not supported; use tfds:voc/2007, /2012 or tfds:voc")
    if source == "voc":  # a year is opened, and prepared, only when a split names it
        splits = {
            f"{year}/{name}": partial(_read_split, partial(_builder, f"voc/{year}"), parts)
            for year in YEARS
            for name, parts in TFDS_SPLITS.items()
        }
        return Dataset("tfds:voc", "TFDS", splits, default_year=YEARS[0])
    builder = tfds.builder_from_directory(source) if isinstance(source, Path) else _builder(source)
    info = builder.info
    if "objects" not in info.features or "is_difficult" not in info.features["objects"].keys():  # noqa: SIM118
        raise InputError(f"{builder.data_dir}: not VOC, the only TFDS data set that jrcnn reads")
    splits = {
        f"{info.config_name}/{name}": partial(_read_split, lambda: builder, parts)
        for name, parts in TFDS_SPLITS.items()
        if set(parts) <= set(info.splits)
    }
    return Dataset(info.full_name, "TFDS", splits)


def _builder(name: str) -> Any:
    try:
        return tfds.core.read_only_builder.builder_from_files(name)
    except tfds.core.registered.DatasetNotFoundError:
        if find_spec("tensorflow") is None:
            raise InputError(f"tfds:{name} is not prepared. {_how_to_prepare(name)}") from None
    builder = tfds.builder(name, file_format="array_record")
    builder.download_and_prepare()
    return builder


def _how_to_prepare(name: str) -> str:
    return (
        "Prepare it once, in any environment with tensorflow and tensorflow-datasets:\n"
        f"  python -c \"import tensorflow_datasets as tfds; tfds.data_source('{name}')\"\n"
        "TFDS_DATA_DIR sets where it goes. Or use --data=download:voc, which needs no TensorFlow."
    )


def _read_split(open_builder: Callable[[], Any], names: list[str]) -> list[Record]:
    builder, records = open_builder(), []
    for name in names:
        try:
            examples = builder.as_data_source(name, decoders={"image": tfds.decode.SkipDecoding()})
        except NotImplementedError as error:
            raise InputError(
                f"{builder.data_dir}: TFRecord files allow no random access, so move them away. "
                + _how_to_prepare(f"voc/{builder.info.config_name}")
            ) from error
        classes = builder.info.features["objects"]["label"].names
        records += [_record(examples, i, classes) for i in range(len(examples))]
    return sorted(records, key=lambda record: record.id)


def _record(examples: Any, index: int, classes: list[str]) -> Record:
    example = examples[index]
    objects = example["objects"]
    width, height = Image.open(BytesIO(example["image"])).size
    # TFDS holds VOC's own numbers, in y, x order and divided by the size, in float32.
    fractions = np.reshape(objects["bbox"], (-1, 4))[:, [1, 0, 3, 2]]
    pixels = (fractions * np.array([width, height] * 2)).round(3)
    return Record(
        id=Path(example["image/filename"].decode()).stem,
        image=partial(_encoded_photo, examples, index),
        size=(height, width),
        boxes=from_voc_pixels(pixels),
        names=tuple(classes[label] for label in objects["label"]),
        difficult=np.array(objects["is_difficult"], bool),
    )


def _encoded_photo(examples: Any, index: int) -> BytesIO:
    return BytesIO(examples[index]["image"])
