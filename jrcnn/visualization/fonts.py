"""Finding a font that has a name's letters."""

import sys
from functools import cache, lru_cache
from pathlib import Path

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

FOLDERS = {
    "win32": ("C:/Windows/Fonts", "~/AppData/Local/Microsoft/Windows/Fonts"),
    "darwin": ("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
}.get(sys.platform, ("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts"))
NO_LETTER = "\U0010ffff"  # a font draws its sign for a missing letter


def font_for(text: str, size: int) -> Font:
    """Pillow's own if that will do, or else the installed one that lacks the fewest letters."""
    path = None if text.isascii() else _best_file(text)
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


@lru_cache(4096)
def _best_file(text: str) -> Path | None:
    letters = {*text, *"0123456789."} - {" "}
    best, fewest = None, _missing(ImageFont.load_default(12), letters)
    for path in _installed():
        if not fewest:
            break
        try:
            missing = _missing(ImageFont.truetype(path, 12), letters)
        except OSError:  # emoji fonts come in one size only
            continue
        best, fewest = (path, missing) if missing < fewest else (best, fewest)
    return best


def _missing(font: Font, letters: set[str]) -> int:
    sign = bytes(font.getmask(NO_LETTER))
    return sum(bytes(font.getmask(letter)) == sign for letter in letters)


@cache
def _installed() -> list[Path]:
    """Plain sans-serif faces first."""

    def oddness(path: Path) -> tuple:
        name = path.stem.lower()
        return "sans" not in name, len(name.replace("-regular", "")), name

    paths = (path for folder in FOLDERS for path in Path(folder).expanduser().rglob("*"))
    return sorted((p for p in paths if p.suffix.lower() in (".ttf", ".otf", ".ttc")), key=oddness)
