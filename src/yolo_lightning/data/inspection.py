"""Opening every image once, and what becomes of those that do not open."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from yolo_lightning.boxes import Size
from yolo_lightning.data.near_copies import THUMBNAIL, signature_of
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.samples import Sample
from yolo_lightning.errors import UserError
from yolo_lightning.images import ImageFile, UndecodableError
from yolo_lightning.system.progress import progress

# A split may lose this many images, or this share of them, but never most.
ODD_FILES, ODD_SHARE = 2, 0.05


class Facts(NamedTuple):
    """What an image's own file says."""

    size: Size
    orientation: int
    digest: bytes
    signature: bytes | None  # None if the image was not decoded
    cut_short: Path | None = None  # the file, if it lacks its end


def inspect_all[T, R](inspect: Callable[[T], R], items: Sequence[T], split: str) -> Iterator[R]:
    """On all cores, with a progress bar."""
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        yield from progress(pool.map(inspect, items), f"Checking {split} images", len(items))
    finally:
        pool.shutdown(cancel_futures=True)


def inspect_image(path: Path, decode: bool = True) -> Facts | UserError:
    try:
        file = ImageFile.open(path)
        signature = signature_of(file.decode(at_least=THUMBNAIL)) if decode else None
    except UserError as error:
        return error
    digest, cut_short = hashlib.sha256(file.content).digest(), file.header.cut_short
    return Facts(file.size, file.header.orientation, digest, signature, path if cut_short else None)


def inspect_pixels(sample: Sample) -> Facts | UserError:
    """For a sample that reads its image in its own way."""
    try:
        image = sample.read()
    except (UserError, OSError) as error:
        return UserError(f"{sample.origin}: {error}")
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)):
        return UserError(f"{sample.origin}: read() should give uint8 of (height, width, 3).")
    size = image.shape[1], image.shape[0]
    digest = hashlib.sha256(b"%d,%d:" % size + image.tobytes()).digest()
    return Facts(size, 1, digest, signature_of(image))


def note_failures(inspected: Sequence[object], split: str, problems: Problems) -> None:
    """The odd image that cannot be decoded is left out. Many of them are an error."""
    count, total = sum(isinstance(each, UndecodableError) for each in inspected), len(inspected)
    many = count > min(max(ODD_FILES, ODD_SHARE * total), total / 2)
    for each in inspected:
        if isinstance(each, UndecodableError) and not many:
            problems.note("images that cannot be decoded, left out", str(each))
        elif isinstance(each, UserError):
            problems.error(str(each))
        elif isinstance(each, Facts) and each.cut_short:
            problems.note("images that are cut short, used as far as they go", str(each.cut_short))
