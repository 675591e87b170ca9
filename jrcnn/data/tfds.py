"""VOC as tensorflow-datasets prepares it. Reading it needs no TensorFlow; preparing it does."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from jrcnn.data.records import Record
from jrcnn.data.splits import Part, SplitName, read_lines
from jrcnn.data.voc_xml import from_voc_pixels
from jrcnn.errors import InputError, some_of

SPLIT_NAMES = {"val": ["validation"], "trainval": ["train", "validation"]}


def read_tfds(source: str | Path, parts: list[Part]) -> list[Record]:
    """`source` is a name such as voc/2007, or the directory of a prepared data set."""
    records: list[Record] = []
    for part in parts:
        if isinstance(part, Path):
            records += _read_listed(_builder(source, None), part)
        else:
            records += _read_split(_builder(source, part.year), part)
    return records


def _builder(source: str | Path, year: str | None) -> Any:
    if isinstance(source, Path):
        return tfds.builder_from_directory(source)
    if source not in ("voc", "voc/2007", "voc/2012"):
        raise InputError(f"tfds:{source} is not supported; use tfds:voc/2007, /2012 or tfds:voc")
    name = f"voc/{year or 2007}" if source == "voc" else source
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


def _read_split(builder: Any, split: SplitName) -> Iterator[Record]:
    info = builder.info
    names = list(info.splits) if split.name == "all" else SPLIT_NAMES.get(split.name, [split.name])
    if split.year not in (None, info.config_name) or not set(names) <= set(info.splits):
        wanted = "/".join(filter(None, split))
        raise InputError(
            f"{info.full_name} has no split {wanted!r}; it has {', '.join(info.splits)}"
        )
    if "objects" not in info.features or "is_difficult" not in info.features["objects"].keys():  # noqa: SIM118
        raise InputError(f"{builder.data_dir}: not VOC, the only TFDS data set that jrcnn reads")
    for name in names:
        try:
            examples = builder.as_data_source(name, decoders={"image": tfds.decode.SkipDecoding()})
        except NotImplementedError as error:
            raise InputError(
                f"{builder.data_dir}: TFRecord files allow no random access, so move them away. "
                + _how_to_prepare(f"voc/{info.config_name}")
            ) from error
        classes = info.features["objects"]["label"].names
        records = [_record(examples, i, classes) for i in range(len(examples))]
        yield from sorted(records, key=lambda record: record.id)


def _read_listed(builder: Any, listing: Path) -> list[Record]:
    records = {record.id: record for record in _read_split(builder, SplitName(None, "all"))}
    ids = list(dict.fromkeys(filter(None, read_lines(listing))))
    if missing := [repr(i) for i in ids if i not in records]:
        raise InputError(f"{listing}: {builder.info.full_name} has no {some_of(missing)}")
    return [records[i] for i in ids]


def _record(examples: Any, index: int, classes: list[str]) -> Record:
    example = examples[index]
    objects = example["objects"]
    width, height = Image.open(BytesIO(example["image"])).size
    # TFDS holds VOC's own numbers, in y, x order and divided by the size, in float32.
    fractions = np.reshape(objects["bbox"], (-1, 4))[:, [1, 0, 3, 2]]
    pixels = (fractions * np.array([width, height] * 2)).round(3).astype(np.float32)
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
