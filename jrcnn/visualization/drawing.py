"""Drawing detections on a photo."""

import colorsys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from jrcnn.data.records import Prediction

MIN_DRAWN_SCORE = 0.5
SIGNATURE = b"drawn by jrcnn"


def draw_detections(
    photo: Image.Image, found: Prediction, min_score: float = MIN_DRAWN_SCORE
) -> Image.Image:
    """A copy of `photo` with a labelled box for each detection of at least `min_score`."""
    picture = photo.copy()
    pen = ImageDraw.Draw(picture)
    line = max(round(max(photo.size) / 400), 1)
    font = ImageFont.load_default(max(max(photo.size) / 45, 10))
    for box, score, label, name in reversed(list(zip(*found, strict=True))):  # the best on top
        if score < min_score:
            continue
        colour, text = _colour(label), f"{' '.join(name.split())} {score:.2f}"
        pen.rectangle(box.tolist(), outline=colour, width=line)
        _, _, width, height = pen.textbbox((2 * line, line), text, font)
        x, y = max(min(box[0], photo.width - width), 0), max(box[1] - height, 0)
        pen.rectangle((x, y, x + width, y + height), colour)
        pen.text((x + line, y), text, "black", font)
    return picture


def save_drawing(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, "JPEG", quality=92, comment=SIGNATURE)


def is_drawing(path: Path) -> bool:
    """Whether `save_drawing` wrote this file, so that replacing it loses no photo."""
    with path.open("rb") as file:
        return SIGNATURE in file.read(256)


def _colour(label: int) -> tuple[int, ...]:
    hue = (0.3 + label * 0.618) % 1  # steps of the golden ratio keep any number of hues apart
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 1))
