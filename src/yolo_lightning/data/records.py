"""What every format's reader returns: annotations as the files have them, not yet checked."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from yolo_lightning.boxes import Size


class Box(NamedTuple):
    name: str
    corners: tuple[float, float, float, float]  # continuous x_min, y_min, x_max, y_max
    place: str  # in the file, such as "line 3"
    difficult: bool = False
    crowd: bool = False
    area: float = float("nan")


@dataclass(eq=False, slots=True)
class Record:
    """One image."""

    origin: Path  # the annotation file
    name: str  # of the image as the annotations give it; may have folders and an extension
    image: Path | None  # None if there is no such file
    boxes: list[Box]
    size: Size | None = None  # as declared
    fractions: bool = False  # whether corners are fractions of the image instead of pixels
    id: int | str | None = None


@dataclass
class Annotations:
    records: list[Record]
    classes: list[str]
    class_ids: dict[str, int] = field(default_factory=dict)
    # Paths that the files themselves give for each split, and the file that gives them.
    split_paths: dict[str, list[str]] = field(default_factory=dict)
    split_origin: Path | None = None


def clean_name(text: str) -> str:
    """macOS and Windows spell the same accented letter differently."""
    return unicodedata.normalize("NFC", text.strip())
