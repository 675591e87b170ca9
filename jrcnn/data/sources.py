"""Choosing the reader for what `--data` names."""

from functools import partial
from pathlib import Path

from jrcnn.data import download
from jrcnn.data.dataset import Dataset, Splits
from jrcnn.data.formats.recognition import open_path
from jrcnn.data.records import Record
from jrcnn.data.shapes import open_shapes
from jrcnn.errors import InputError


def open_dataset(source: str, images: str | None = None, *, with_photos: bool = True) -> Dataset:
    """`with_photos=False` spares the search for photos, where the labels can do without it."""
    if source == "demo:shapes":
        return open_shapes()
    if source == "download:voc":
        splits: Splits = {name: partial(_downloaded, name) for name in download.SPLITS}
        return Dataset(source, "VOC", splits, default_year="2007", fetch=download.download_voc)
    name = source.removeprefix("tfds:")
    path = Path(name).expanduser()
    if (is_prepared := (path / "dataset_info.json").is_file()) or name != source:
        from jrcnn.data.tfds import open_tfds  # takes a second to import

        return open_tfds(path if is_prepared else name)
    if not (source and path.exists()):
        raise InputError(
            f"{source}: no such folder or file; give VOC, COCO or YOLO labels, tfds:voc/2007, "
            "download:voc or demo:shapes"
        )
    folder = Path(images).expanduser() if images else None
    if folder and not folder.is_dir():
        raise InputError(f"{images}: no such folder; --images is the folder that holds the photos")
    return open_path(path, folder, with_photos)


def absolute(text: str) -> str:
    """The same source or folder, as seen from any directory."""
    path = Path(text).expanduser()
    return str(path.resolve()) if path.exists() else text


def _downloaded(split: str) -> list[Record]:
    return open_path(download.download_voc([split]), None, with_photos=True).read(split)
