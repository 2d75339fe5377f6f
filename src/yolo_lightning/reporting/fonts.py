"""Names in any script, made legible in a picture: by an installed font, or in Latin letters."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from anyascii import anyascii

from yolo_lightning.system.names import printable


@cache
def default_font() -> str:
    """matplotlib's, which has the accents and alphabets that OpenCV's and Pillow's lack."""
    package = find_spec("matplotlib")
    assert package is not None and package.origin is not None
    return str(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@lru_cache(maxsize=4096)
def font_for(text: str) -> str | None:
    """The default font if it will do, or else one with all the letters that it lacks, if any."""
    lacking = {each for each in text if not each.isascii() and not has(default_font(), each)}
    if not lacking:
        return default_font()
    return next((font for font in _installed() if all(has(font, each) for each in lacking)), None)


def has(font: str, character: str) -> bool:
    codes = _codes(font)
    at = bisect_left(codes, ord(character))
    return at < len(codes) and codes[at] == ord(character)


def legible(text: str) -> str:
    """On one line, and in Latin letters if no font can show it."""
    text = printable(text)
    if font_for(text):
        return text
    return (
        "".join(each if has(default_font(), each) else anyascii(each) for each in text).strip()
        or ascii(text)[1:-1]
    )


def class_labels(classes: Sequence[str], length: int = 24) -> Sequence[str]:
    """What pictures call the classes. Names that come out alike end in their class's index."""
    return _class_labels(tuple(classes), length)


@lru_cache(maxsize=16)
def _class_labels(classes: tuple[str, ...], length: int) -> Sequence[str]:
    labels = [" ".join(legible(name).split()) for name in classes]
    labels = [each if len(each) <= length else each[: length - 1] + "…" for each in labels]
    counts = Counter(labels)
    return [f"{each} #{n}" if counts[each] > 1 else each for n, each in enumerate(labels)]


@cache
def _installed() -> list[str]:
    """Plain sans-serif faces first. A "last resort" font has every letter, as a box."""
    from matplotlib.font_manager import findSystemFonts  # slow to import, and seldom needed

    names = {path: Path(path).name.lower() for path in findSystemFonts()}
    order = sorted(
        ("sans" not in name, "regular" not in name, len(name), path)
        for path, name in names.items()
        if "lastresort" not in name
    )
    return [path for *_, path in order]


@cache
def _codes(font: str) -> Sequence[int]:
    from matplotlib.ft2font import FT2Font

    try:
        face = FT2Font(font)
    except (OSError, RuntimeError):
        return ()
    return array("I", sorted(face.get_charmap())) if face.scalable else ()
