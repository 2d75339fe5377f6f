"""The files that a `source` means, and where the drawn copy of each goes."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import count, takewhile
from pathlib import Path

from PIL import Image

from yolo_lightning.data.folder import walk
from yolo_lightning.errors import UserError
from yolo_lightning.images import IMAGE_SUFFIXES
from yolo_lightning.inference.video import VIDEO_SUFFIXES
from yolo_lightning.system.names import MAX_NAME_BYTES, folded, printable, shortened
from yolo_lightning.system.run_outputs import run_outputs


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def find_inputs(source: str, note: Callable[[str], object] = print) -> dict[Path, Path]:
    """Each file, and the name of its output: its path below the folder that all inputs share.

    `note` is told of the files that are passed over.
    """
    literal = Path(source).expanduser()
    if literal.is_file():
        files = [literal]
    else:
        files, others = [], defaultdict[str, list[Path]](list)
        for file in dict.fromkeys(walk(literal) if literal.is_dir() else _matches(literal)):
            suffix = file.suffix.lower()
            (files if suffix in IMAGE_SUFFIXES or is_video(file) else others[suffix]).append(file)
        for suffix, skipped in sorted(others.items()):
            kind = f"{suffix} is not a known type of image or video" if suffix else "no extension"
            listed = ", ".join(map(str, skipped[:3])) + ", ..." * (len(skipped) > 3)
            files_word = "file" if len(skipped) == 1 else "files"
            note(printable(f"Skipped {len(skipped):,} {files_word} ({kind}): {listed}"))
    if not files:
        raise UserError(f"source: there are no images or videos at {source}.")

    files = list(dict.fromkeys(Path(os.path.normpath(file.absolute())) for file in files))
    shared = shared_folder(files)
    return dict(
        zip(files, _output_names([each.relative_to(shared) for each in files]), strict=True)
    )


def shared_folder(files: Iterable[Path]) -> Path:
    return Path(os.path.commonpath([file.parent for file in files]))


def has_more_frames(path: Path) -> bool:
    """As an animation or a TIFF of many pages does. A JPEG's further images are only previews."""
    try:
        with Image.open(path) as image:
            return image.format != "MPO" and getattr(image, "is_animated", False)
    except Exception:  # damage after the first frame, which was read
        return False


def _matches(pattern: Path) -> list[Path]:
    """Without the outputs of runs, unless the pattern starts among them."""
    fixed = len([*takewhile(lambda part: glob.escape(part) == part, pattern.parts)])
    outputs_of = cache(run_outputs)
    files: list[Path] = []
    for place in sorted(map(Path, glob.glob(str(pattern), recursive=True))):  # noqa: PTH207
        runs = [outputs_of(each) for each in place.parents if len(each.parts) >= fixed]
        for file in walk(place) if place.is_dir() else [place]:
            if not any(each in run for run in runs if run for each in (file, *file.parents)):
                files.append(file)
    return files


def _output_names(names: list[Path]) -> list[Path]:
    """No two are the same file, even where letter case does not count."""
    plain = [_playable(name) for name in names]
    counts = Counter(map(_key, plain))
    taken = {_key(folder) for name in names for folder in name.parents}
    outputs = {}
    # Names that need no change choose first.
    for index in sorted(range(len(names)), key=lambda index: counts[_key(plain[index])] > 1):
        name, suffix = plain[index], plain[index].suffix
        # clip.mkv beside clip.mp4 becomes clip.mkv.mp4.
        stem = names[index].name if is_video(name) and counts[_key(name)] > 1 else name.stem
        for number in count(1):
            end = f"-{number}" * (number > 1) + suffix
            name = name.with_name(shortened(stem, MAX_NAME_BYTES - len(end)) + end)
            if _key(name) not in taken:
                break
        taken.add(_key(name))
        outputs[index] = name
    return [outputs[index] for index in range(len(names))]


def _key(name: Path) -> str:
    return folded(name.as_posix())


def _playable(name: Path) -> Path:
    if is_video(name):
        return name.with_suffix(".mp4")
    return name if name.suffix.lower() in IMAGE_SUFFIXES else name.with_name(f"{name.name}.jpg")
