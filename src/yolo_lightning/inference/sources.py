"""The files that a `source` means, and where the drawn copy of each goes."""

import glob
import os
from collections import Counter
from pathlib import Path

from yolo_lightning.data.folder import walk
from yolo_lightning.errors import UserError
from yolo_lightning.images import IMAGE_SUFFIXES
from yolo_lightning.inference.video import VIDEO_SUFFIXES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def find_inputs(source: str) -> dict[Path, Path]:
    """Each file, and the name of its output: its path below the folder that all inputs share."""
    literal = Path(source).expanduser()
    if literal.is_file():
        files = [literal]
    else:
        pattern = glob.escape(str(literal)) if literal.exists() else str(literal)
        places = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
        found = (file for place in places for file in (walk(place) if place.is_dir() else [place]))
        files = [file for file in found if file.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES]
    if not files:
        raise UserError(f"source: there are no images or videos at {source}.")

    files = list(dict.fromkeys(Path(os.path.normpath(file.absolute())) for file in files))
    shared = os.path.commonpath([file.parent for file in files])
    names = [file.relative_to(shared) for file in files]
    plain = [_playable(name) for name in names]
    counts = Counter(plain)
    # clip.mkv beside clip.mp4 becomes clip.mkv.mp4.
    return {
        file: new if counts[new] == 1 else name.with_name(name.name + new.suffix)
        for file, name, new in zip(files, names, plain, strict=True)
    }


def _playable(name: Path) -> Path:
    if is_video(name):
        return name.with_suffix(".mp4")
    return name if name.suffix.lower() in IMAGE_SUFFIXES else name.with_name(f"{name.name}.jpg")
