"""Drawing detections on a photo."""

import colorsys
import math
from pathlib import Path

from PIL import Image, ImageDraw

from jrcnn.data.records import Prediction
from jrcnn.files import is_signed
from jrcnn.visualization.fonts import font_for

MIN_DRAWN_SCORE = 0.5
MIN_DRAWN_SIDE = 320
SIGNATURE = b"drawn by jrcnn"


def draw_detections(
    photo: Image.Image, found: Prediction, min_score: float = MIN_DRAWN_SCORE
) -> Image.Image:
    """A copy of `photo` with a labelled box for each detection of at least `min_score`."""
    zoom = math.ceil(MIN_DRAWN_SIDE / max(photo.size))  # or the labels would hide a tiny photo
    picture = photo.resize((photo.width * zoom, photo.height * zoom), Image.Resampling.NEAREST)
    pen, longest = ImageDraw.Draw(picture), max(picture.size)
    line, text_size = max(round(longest / 400), 1), max(round(longest / 50), 12)
    columns = found.boxes * zoom, found.scores, found.labels, found.names
    shown = [row for row in zip(*columns, strict=True) if row[1] >= min_score][::-1]  # best on top
    for box, _, label, _ in shown:
        pen.rectangle(box.tolist(), outline=colour(label), width=line)
    for box, score, label, name in shown:
        name = " ".join(name.split())
        text, font = f"{name} {score:.2f}", font_for(name, text_size)
        _, _, width, height = pen.textbbox((2 * line, line), text, font)
        x, y = max(min(box[0], picture.width - width), 0), max(box[1] - height, 0)
        pen.rectangle((x, y, x + width, y + height), colour(label))
        pen.text((x + line, y), text, "black", font)
    return picture


def save_drawing(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, "JPEG", quality=92, comment=SIGNATURE)


def is_drawing(path: Path) -> bool:
    """Whether `save_drawing` wrote this file, so that replacing it loses no photo."""
    return is_signed(path, SIGNATURE)


def colour(label: int) -> str:
    """Light enough for black text."""
    hue = (0.3 + label * 0.618) % 1  # steps of the golden ratio keep any number of hues apart
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.55, 1)).hex()
