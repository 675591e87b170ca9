"""Choosing the training and the validation photos, where the config leaves that open."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from jrcnn.data.dataset import Dataset, each_once
from jrcnn.data.records import Record
from jrcnn.errors import InputError, some_of

AUTO = "auto"
HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 1000
MAX_OVERLAP = 0.25  # of the training photos; past it, validation only points at them


class Partition(NamedTuple):
    train: list[Record]
    val: list[Record]
    notes: list[str]


def partition(dataset: Dataset, train_split: str, val_split: str) -> Partition:
    """Splits that are named are taken as they are. Those left `auto` never share a photo."""
    dataset.prepare(train_split, val_split)
    notes: list[str] = []
    with blaming("train_split"):
        if train_split == AUTO:
            train_split = next(filter(dataset.has, ("train", "trainval")), "all")
            train = dataset.read(train_split)
            if dataset.has("test"):
                train = _without(train, "test", _joined(dataset, "test"), notes) or train
        else:
            train = dataset.read(train_split)
    with blaming("val_split", " (none trains without validation)"):
        name = "val" if val_split == AUTO else val_split
        val = dataset.read(name) if val_split != AUTO else _joined(dataset, name)

    removal: list[str] = []
    separate = _without(train, "validation", val, removal)
    if val_split != AUTO:
        if len(separate) < len(train):
            notes.append(f"{len(train) - len(separate)} training photos are in validation too")
    elif any(r.names for r in val) and _overlap_is_small(train, separate, train_split):
        train, notes = separate, notes + removal
    else:
        train, val = _hold_out(train)
        notes.append(f"no separate validation split: {len(val)} training photos are held out")
    return Partition(train, val, notes)


@contextmanager
def blaming(field: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"data.{field}: {error}{hint}") from error


def _joined(dataset: Dataset, name: str) -> list[Record]:
    """The photos of that name's splits, of any year. They may be none."""
    return each_once(r for split in dataset.named(name) for r in dataset.splits[split]())


def _overlap_is_small(train: Sequence, separate: Sequence, train_split: str) -> bool:
    # A user's own validation photos are worth up to 60% of a list that holds every photo.
    return len(separate) >= len(train) * (0.4 if train_split == "all" else 1 - MAX_OVERLAP)


def _without(train: list[Record], name: str, other: list[Record], notes: list[str]) -> list[Record]:
    if not other:
        return train
    keys = content_keys([train, other])
    taken = {keys[record.photo_name] for record in other}
    kept = [record for record in train if keys[record.photo_name] not in taken]
    if ids := [record.id for record in train if keys[record.photo_name] in taken]:
        fate = "left out of training" if kept else "so the test split is not a fair one"
        notes.append(f"{len(ids)} photos are in the {name} split too, {fate}: {some_of(ids, 3)}")
    return kept


def content_keys(groups: Sequence[Sequence[Record]]) -> dict[str, Hashable]:
    """For each `photo_name`, a key that a copy of the photo in another group has too.

    Only photos whose size in bytes turns up in several groups are read.
    """
    keys: dict[str, Hashable] = {r.photo_name: r.photo_name for g in groups for r in g}
    by_size = defaultdict(list)
    for number, group in enumerate(groups):
        for path in (record.image for record in group if isinstance(record.image, str)):
            with suppress(OSError, ValueError):  # inspection names it
                by_size[Path(path).stat().st_size].append((number, path))
    for found in by_size.values():
        numbers, paths = map(set, zip(*found, strict=True))
        for path in paths if len(numbers) > 1 and len(paths) > 1 else ():
            with suppress(OSError), Path(path).open("rb") as file:
                keys[path] = hashlib.file_digest(file, "sha256").digest()
    return keys


def _hold_out(records: list[Record]) -> tuple[list[Record], list[Record]]:
    """By a hash of each id, so that new photos move few old ones. No class leaves training."""
    count = min(max(round(HELD_OUT_SHARE * len(records)), 1), MAX_HELD_OUT)
    photos_left = Counter(name for record in records for name in _classes(record))
    held: list[Record] = []
    for record in sorted(records, key=_rank):
        names = _classes(record)
        if len(held) < count and (names or held) and all(photos_left[n] > 1 for n in names):
            held.append(record)
            photos_left.subtract(names)
    train = _without(records, "validation", held, [])
    chosen = set(held)
    return (train, [r for r in records if r in chosen]) if train else (records, [])


def _classes(record: Record) -> set[str]:
    return {n.casefold() for n, d in zip(record.names, record.difficult, strict=True) if not d}


def _rank(record: Record) -> bytes:
    return hashlib.sha256(record.id.encode(errors="replace")).digest()
