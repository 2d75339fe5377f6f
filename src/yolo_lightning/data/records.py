"""What every format's reader returns: annotations as the files have them, not yet checked."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from yolo_lightning.boxes import Size

Corners = tuple[float, float, float, float]  # continuous x_min, y_min, x_max, y_max


class Box(NamedTuple):
    name: str
    corners: Corners
    place: str  # in the file, such as "line 3"
    difficult: bool = False
    crowd: bool = False
    area: float = float("nan")


@dataclass(eq=False, slots=True)
class Record:
    """One image."""

    origin: Path  # the annotation file, or the image if it has none
    name: str  # of the image as the annotations give it; may have folders and an extension
    image: Path | None  # None if there is no such file
    boxes: list[Box]
    size: Size | None = None  # as declared
    fractions: bool = False  # whether corners are fractions of the image instead of pixels
    id: int | str | None = None
    split: str | None = None  # if the file itself, or its name, says so
    references: Sequence[str] = ()  # what to look for the image by, in order, if not by `name`


@dataclass
class Annotations:
    records: list[Record]
    classes: list[str]
    class_ids: dict[str, int] = field(default_factory=dict)
    # Paths that the files themselves give for each split, and the file that gives them.
    split_paths: dict[str, list[str]] = field(default_factory=dict)
    split_origin: Path | None = None


def classes_of(records: list[Record]) -> list[str]:
    return sorted({box.name for record in records for box in record.boxes})


def enclosing(points: Sequence[float]) -> Corners:
    """The box around x, y, x, y, ..."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def rotated(corners: Corners, degrees: float, ellipse: bool = False) -> Corners:
    """The box around a rectangle, or the ellipse in it, that is turned about its centre."""
    if not degrees:
        return corners
    left, top, right, bottom = corners
    x, y, a, b = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = (
        round(math.hypot(p, q) if ellipse else abs(p) + abs(q), 9)
        for p, q in ((a * cos, b * sin), (a * sin, b * cos))
    )
    return x - across, y - down, x + across, y + down


def clean_name(text: str) -> str:
    """macOS and Windows spell the same accented letter differently."""
    return unicodedata.normalize("NFC", text.strip())
