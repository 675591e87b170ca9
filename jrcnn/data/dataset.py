"""A data set of any format: named splits, each read when it is asked for."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jrcnn.data.records import Problem, Record
from jrcnn.data.splits import Part, parse_split, without_year
from jrcnn.data.text import read_lines
from jrcnn.errors import InputError, some_of

Splits = Mapping[str, Callable[[], list[Record]]]

PER_CLASS = re.compile(r".+_(train|val|trainval|test)")  # VOC's lists, as in cat_train


@dataclass(frozen=True)
class Dataset:
    source: str
    format: str
    splits: Splits
    everything: Callable[[], list[Record]] | None = None  # if that is more than the splits hold
    problems: Callable[[Sequence[Record]], list[Problem]] = lambda records: []  # of no one record
    default_year: str | None = None
    fetch: Callable[[list[str]], object] = lambda splits: None

    @property
    def split_names(self) -> list[str]:
        return [name for name in self.splits if not PER_CLASS.fullmatch(name)]

    def noting(self, problems: list[Problem]) -> Dataset:
        return replace(self, problems=lambda records: self.problems(records) + problems)

    def has(self, name: str) -> bool:
        return bool(self.named(name))

    def prepare(self, *splits: str) -> None:
        """Does any downloads at once, so that one message can name every missing file."""
        parts = [part for split in splits for part in parse_split(split)]
        self.fetch([n for part in parts if isinstance(part, str) for n in self.named(part)])

    def read(self, split: str) -> list[Record]:
        """Each photo of a split once, usable or not. Only the split `none` is empty."""
        parts = parse_split(split)
        records = each_once(record for part in parts for record in self._read_part(part))
        if parts and not records:
            raise InputError(f"split {split!r} of {self.source} has no photos; choose another")
        return records

    def _read_part(self, part: Part) -> list[Record]:
        if isinstance(part, Path):
            return self._read_listed(part)
        names = self.named(part)
        if len(names) > 1:
            raise InputError(
                f"split {part!r} of {self.source} could be {some_of(names)}; name one, or join "
                "them with +"
            )
        if names:
            return self.splits[names[0]]()
        if part != "all":
            known = some_of([*self.split_names, "all"], 12)
            raise InputError(f"{self.source} has no split {part!r}; it has {known}")
        if self.everything:
            return self.everything()
        return [record for name in self.split_names for record in self.splits[name]()]

    def named(self, name: str) -> list[str]:
        """The splits that `name` may stand for."""
        for exact in (name, f"{self.default_year}/{name}"):
            if exact in self.splits:
                return [exact]
        if not any("/" in known for known in self.splits):  # no year to disagree with
            return [known for known in self.splits if known == without_year(name)]
        return [known for known in self.splits if without_year(known) == name]

    def _read_listed(self, listing: Path) -> list[Record]:
        by_id: dict[str, list[Record]] = {}
        for record in self.read("all"):
            by_id.setdefault(record.id, []).append(record)
        ids = list(filter(None, read_lines(listing)))
        if missing := [repr(i[:80]) for i in ids if i not in by_id]:
            raise InputError(
                f"{listing}: {self.source} has no {some_of(missing)}; list one id a line, the "
                "name of a photo without its suffix"
            )
        if shared := [i for i in ids if len(by_id[i]) > 1]:
            raise InputError(f"{listing}: {some_of(shared)} stand in several splits; pass just one")
        return [by_id[i][0] for i in ids]


def each_once(records: Iterable[Record]) -> list[Record]:
    first: dict[str, Record] = {}
    for record in records:
        first.setdefault(record.photo_name, record)
    return list(first.values())
