"""Self-contained HTML pages. The templates escape all text, and the pages run no script."""

import base64
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image

from jrcnn.errors import InputError
from jrcnn.files import is_signed, replacing
from jrcnn.visualization.drawing import colour

SIGNATURE = b'<meta name="generator" content="jrcnn">'


def write_page(path: Path, template: str, **values: Any) -> None:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jrcnn.visualization"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "whole": lambda number: f"{int(number):,}",
        "fixed": _fixed,
        "percent": "{:.0%}".format,
        "colour": colour,
        "embedded": embedded,
    }
    templates.globals["zip"] = zip
    text = templates.get_template(template).render(values)
    with replacing(path) as partial:
        partial.write_text(text, "utf-8", errors="replace")  # a file's name may not be Unicode


def may_replace(path: Path) -> bool:
    """Whether nothing but an older page stands at `path`."""
    if not path.is_file():
        return not path.exists()
    return is_signed(path, SIGNATURE)


def replaceable(path: Path) -> Path:
    if not may_replace(path):
        raise InputError(f"{path} would be overwritten; give the name of a new .html file")
    return path


def embedded(picture: Image.Image, longest: int = 1000) -> str:
    """As a data URL."""
    picture, file = picture.copy(), BytesIO()
    picture.thumbnail((longest, longest))
    format = "png" if picture.mode == "RGBA" else "jpeg"
    picture.save(file, format, quality=85)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"


def _fixed(number: float, digits: int = 2) -> str:
    return f"{number:.{digits}f}"
