"""Choosing the reader for what `--data` names."""

from pathlib import Path

from jrcnn.data.download import download_voc
from jrcnn.data.records import Record
from jrcnn.data.shapes import read_shapes
from jrcnn.data.splits import Part, SplitName, parse_split
from jrcnn.data.voc import read_voc
from jrcnn.errors import InputError


def read_records(source: str, split: str) -> list[Record]:
    """The records of a split, each photo once. Only the split `none` is empty."""
    parts = parse_split(split)
    if not parts:
        return []
    records = _read(source, parts)
    if not records:
        raise InputError(f"split {split!r} of {source} lists no photos; choose another")
    # Joined splits may overlap, and two years' folders may use one id for different photos.
    unique = {r.image if isinstance(r.image, Path) else r.id: r for r in records}
    return list(unique.values())


def fetch_source(source: str, split: str) -> None:
    """Does any download that `split` needs, so that one message can name every missing file."""
    if source == "download:voc":
        download_voc(parse_split(split))


def absolute_source(source: str) -> str:
    """The same source, as seen from any directory."""
    return str(Path(source).resolve()) if Path(source).is_dir() else source


def _read(source: str, parts: list[Part]) -> list[Record]:
    if source == "demo:shapes":
        return read_shapes(parts)
    if source == "download:voc":
        dated = [
            p._replace(year=p.year or "2007") if isinstance(p, SplitName) else p for p in parts
        ]
        return read_voc(download_voc(parts), dated)
    folder = Path(source).expanduser()
    if source.startswith("tfds:") or (folder / "dataset_info.json").is_file():
        from jrcnn.data.tfds import read_tfds  # takes a second to import

        name = source.removeprefix("tfds:")
        folder = Path(name).expanduser()
        return read_tfds(folder if (folder / "dataset_info.json").is_file() else name, parts)
    if not folder.is_dir():
        raise InputError(
            f"{source}: no such folder; give a VOC-layout folder, tfds:voc/2007, download:voc "
            "or demo:shapes"
        )
    return read_voc(folder, parts)
