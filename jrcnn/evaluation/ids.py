"""Result files name photos by id."""

from collections.abc import Sequence
from typing import Any

from jrcnn.errors import InputError


def places_of(ids: Sequence[Any]) -> dict[Any, int]:
    places = {image_id: place for place, image_id in enumerate(ids)}
    if len(places) < len(ids):
        raise InputError("ids repeat in this split, so results are ambiguous; take each part alone")
    return places
