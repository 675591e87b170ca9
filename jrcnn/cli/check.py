"""`jrcnn check`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tyro

from jrcnn.cli.flags import parse_flags
from jrcnn.config import load_config
from jrcnn.data.inspection import by_kind
from jrcnn.data.records import Problem
from jrcnn.errors import some_of
from jrcnn.training.survey import survey

FILES_SHOWN = 10  # for each kind of problem


@dataclass(frozen=True)
class Flags:
    """Shows what is in a data set, and what is wrong with it. It changes nothing."""

    data: tyro.conf.Positional[str]
    """A folder or file of VOC, COCO or YOLO labels."""
    images: str | None = None
    """The folder of photos, if they are not with the labels."""
    config: str = "default"
    """The config whose photo size and anchors to check against."""
    all: bool = False
    """List every file with a problem."""
    json: bool = False
    """Print only JSON."""


def main(argv: Sequence[str]) -> None:
    flags = parse_flags(Flags, "check", argv)
    config = load_config(flags.config)
    found = survey(
        replace(config, data=replace(config.data, source=flags.data, images=flags.images))
    )
    if flags.json:
        print(json.dumps(found))
    else:
        lines = [
            *_contents(found),
            *_problems(found["problems"], None if flags.all else FILES_SHOWN),
        ]
        print(*lines, sep="\n")


def _contents(found: dict[str, Any]) -> Iterator[str]:
    yield f"{found['format']}: {found['images']} photos, {found['boxes']} boxes"
    yield from _table("split", found["splits"], ("images", "boxes"))
    for pair in found["shared"]:
        yield f"{pair['count']} photos are in both {' and '.join(pair['splits'])}"
    yield from _table("class", found["per_class"], ("images", "boxes"))
    if anchors := found["anchors"]:
        sizes = ", ".join(f"{name} {size:g}" for name, size in found["box_sizes"].items())
        yield f"\nbox sizes (√area, in the photos' pixels): {sizes}"
        yield (
            f"anchors of {some_of(anchors['sizes'], 9)} at a short side of {anchors['short_side']} "
            f"match {anchors['matched']} of {anchors['boxes']} boxes at IoU 0.5, and "
            f"{anchors['matched_closely']} at 0.7"
        )


def _table(title: str, rows: dict[str, dict[str, int]], columns: Sequence[str]) -> Iterator[str]:
    width = max(map(len, [title, *rows]))
    yield f"\n{title:{width}}" + "".join(f"{column:>9}" for column in columns)
    for name, row in rows.items():
        yield f"{name:{width}}" + "".join(f"{row[column]:9}" for column in columns)


def _problems(problems: list[dict[str, Any]], limit: int | None) -> Iterator[str]:
    for kind, cases in by_kind(Problem(**problem) for problem in problems).items():
        yield f"\n{kind} ({len(cases)}):"
        yield from (f"  {case}" for case in cases[:limit])
        if limit and len(cases) > limit:
            yield f"  and {len(cases) - limit} more, which --all lists"
    if not problems:
        yield "\nno problems"
