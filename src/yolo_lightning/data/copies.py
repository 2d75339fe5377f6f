"""Images that a data set holds more than once."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from yolo_lightning.data.near_copies import earlier_look_alikes, roboflow_sources
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.samples import SPLITS, Sample
from yolo_lightning.images import MAX_IMAGE_BYTES

UNLABELLED_COPIES = "unlabelled copies of labelled images, left out"
_SIDE, _NOISE = 64, 12  # re-encoding moves no pixel of a thumbnail by more than this


def note_copies(splits: dict[str, list[Sample]], problems: Problems) -> None:
    """Note each image that has a copy or near-copy in an earlier split."""
    if len(splits) < 2:
        return
    samples = [sample for split in SPLITS for sample in splits.get(split, ())]
    sides = np.repeat(range(len(SPLITS)), [len(splits.get(split, ())) for split in SPLITS])
    look_alikes = earlier_look_alikes(samples, sides)
    first: dict[bytes | str, int] = {}
    for index, (sample, source) in enumerate(zip(samples, roboflow_sources(samples), strict=True)):
        copy = first.setdefault(sample.digest, index) if sample.digest else index
        sibling = first.setdefault(source, index) if source else index
        for other, kind, relation in (
            (copy, "duplicate images", "is a copy of"),
            (look_alikes.get(index, index), "near-copies", "looks like"),
            (sibling, "near-copies by Roboflow name", "is named like"),
        ):
            if other != index and sides[other] < sides[index]:
                problems.note(
                    f"{kind} in both {SPLITS[sides[other]]} and {SPLITS[sides[index]]}",
                    f"{sample.origin} {relation} {samples[other].origin}",
                )
                break


def copied_files(files: list[Path], originals: list[Path]) -> dict[Path, Path]:
    """Each of `files` that has the bytes of one of `originals`, and that one."""
    sizes, digests = {}, {}
    for path in (*files, *originals) if files else ():
        with suppress(OSError):  # it is reported when the image is opened
            sizes[path] = path.stat().st_size
    shared = {sizes.get(path) for path in files} & {sizes.get(path) for path in originals}
    for path, size in sizes.items():
        if size in shared and size <= MAX_IMAGE_BYTES:
            with suppress(OSError):
                digests[path] = hashlib.sha256(path.read_bytes()).digest()
    first = {digests[path]: path for path in originals if path in digests}
    return {path: first[digests[path]] for path in files if digests.get(path) in first}


def without_unlabelled_copies(
    samples: list[Sample], unlabelled: Collection[Sample], problems: Problems
) -> list[Sample]:
    """A labelled image that was resized or saved again is no background."""
    if not unlabelled:
        return samples
    sides, copies = np.array([sample in unlabelled for sample in samples]), set()
    for index, other in earlier_look_alikes(samples, sides).items():
        copy, original = samples[index], samples[other]
        # A fixed camera's empty frame looks like the others too, but for the object.
        if cv2.absdiff(_thumbnail(copy), _thumbnail(original)).max() <= _NOISE:
            problems.note(UNLABELLED_COPIES, f"{copy.origin} is a copy of {original.origin}")
            copies.add(copy)
    return [sample for sample in samples if sample not in copies]


def _thumbnail(sample: Sample) -> np.ndarray:
    grey = cv2.cvtColor(sample.read(4 * _SIDE), cv2.COLOR_RGB2GRAY)  # JPEG blurs colour
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return cv2.blur(small, (2, 2))
