"""From any format's records to samples that are safe to train on."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from yolo_lightning.boxes import Objects, Size, has_area
from yolo_lightning.data.folder import parts_of, stem
from yolo_lightning.data.near_copies import (
    THUMBNAIL,
    earlier_look_alikes,
    roboflow_sources,
    signature_of,
)
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Record
from yolo_lightning.data.samples import SPLITS, Request, Sample
from yolo_lightning.errors import UserError
from yolo_lightning.images import SIDEWAYS, ImageFile
from yolo_lightning.system.progress import progress

FAR_OUTSIDE = 0.1  # of the image's side
T = TypeVar("T")
R = TypeVar("R")


class Facts(NamedTuple):
    """What an image's own file says."""

    size: Size
    orientation: int
    digest: bytes
    signature: bytes | None  # None if the image was not decoded


def check_splits(
    splits: dict[str, list[Record]], classes: list[str], request: Request, problems: Problems
) -> dict[str, list[Sample]]:
    if request.split and splits:
        wanted = max(splits, key=SPLITS.index) if request.split == "auto" else request.split
        # A validation split that the data lacks is taken from train later.
        wanted = "train" if wanted == "val" and "val" not in splits else wanted
        keep = {wanted, "val"} if wanted == "train" else {wanted}
        splits = {split: records for split, records in splits.items() if split in keep}
    _refuse_double_annotations(splits, problems)

    labels = {name: index for index, name in enumerate(classes)}
    checked: dict[str, list[Sample]] = {}
    for split, records in splits.items():
        samples = []
        inspected = inspect_all(lambda record: _inspect(record, request), records, split)
        for record, facts in zip(records, inspected, strict=True):
            with problems.collecting():
                if isinstance(facts, UserError):
                    raise facts
                samples.append(_sample(record, facts, labels, problems))
        checked[split] = _with_distinct_names(samples)
    _note_similar_names(classes, problems)
    return checked


def inspect_all(inspect: Callable[[T], R], items: Sequence[T], split: str) -> Iterator[R]:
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
    return Facts(file.size, file.orientation, hashlib.sha256(file.content).digest(), signature)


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


def _inspect(record: Record, request: Request) -> Facts | UserError | None:
    if record.image is None:
        missing = UserError(
            f"{record.origin}: there is no image for {stem(record.name)}. "
            "If the images are in another folder, give it as data.images=."
        )
        return missing if request.images else None
    return inspect_image(record.image, decode=request.images)


def _sample(
    record: Record, facts: Facts | None, labels: dict[str, int], problems: Problems
) -> Sample:
    boxes = np.array([box.corners for box in record.boxes], float).reshape(-1, 4)
    # Some tools save a box from the corner where the drag began.
    boxes = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    if facts:
        boxes = _fit_to_image(boxes, record, facts, problems)

    kept = has_area(boxes)
    for index in np.flatnonzero(~kept):
        problems.note(
            "boxes without area, dropped", f"{record.origin}, {record.boxes[index].place}"
        )
    objects = Objects(
        boxes,
        np.array([labels[box.name] for box in record.boxes], np.int64),
        np.array([box.difficult for box in record.boxes], bool),
        np.array([box.crowd for box in record.boxes], bool),
        np.array([box.area for box in record.boxes], float),
    )
    name = stem(record.image.name if record.image else parts_of(record.name)[-1])
    size, digest = (facts.size, facts.digest) if facts else (record.size or (0, 0), b"")
    signature = facts.signature if facts else None
    return Sample(name, size, objects[kept], record.image, digest, record.id, signature=signature)


def _fit_to_image(
    boxes: np.ndarray, record: Record, facts: Facts, problems: Problems
) -> np.ndarray:
    """Boxes in pixels of the upright image, and inside it."""
    size, declared = facts.size, record.size
    limits = np.array([*size, *size], float)
    if record.fractions:
        boxes = boxes * limits
    elif has_area(boxes).any() and boxes.max() <= 1 and (boxes % 1).any():
        raise UserError(f"{record.origin}: {record.name} has fractions where pixels belong.")

    if declared and declared != size and len(boxes):
        fits_declared = _outside(boxes, declared).max() <= 0.01
        if facts.orientation in SIDEWAYS and declared == size[::-1] and fits_declared:
            problems.note("images labelled without their EXIF rotation, turned", str(record.image))
            boxes = _turn_upright(boxes, declared, facts.orientation)
        elif fits_declared and _outside(boxes, size).max() > FAR_OUTSIDE:
            raise UserError(
                f"{record.origin}: the boxes are for {declared[0]}×{declared[1]} pixels, but "
                f"{record.image} is {size[0]}×{size[1]}. Was it resized or turned after labelling?"
            )
        else:
            problems.note("declared sizes that are not the image's, ignored", str(record.image))

    clipped = boxes.clip(0, limits)
    # Up to a pixel is only a tool that counts from 0.
    for index in np.flatnonzero(np.abs(clipped - boxes).max(axis=1, initial=0) > 1):
        far = "far " if _outside(boxes[index, None], size)[0] > FAR_OUTSIDE else ""
        place = f"{record.origin}, {record.boxes[index].place}"
        problems.note(f"boxes {far}outside the image, clipped", place)
    return clipped


def _outside(boxes: np.ndarray, size: Size) -> np.ndarray:
    """How far each box reaches past the image, as a share of its side."""
    return np.maximum(-boxes[:, :2] / size, boxes[:, 2:] / size - 1).max(axis=1)


def _turn_upright(boxes: np.ndarray, stored: Size, orientation: int) -> np.ndarray:
    left, top, right, bottom = boxes.T
    if orientation in (7, 8):
        left, right = stored[0] - right, stored[0] - left
    if orientation in (6, 7):
        top, bottom = stored[1] - bottom, stored[1] - top
    return np.column_stack([top, left, bottom, right])


def _refuse_double_annotations(splits: dict[str, list[Record]], problems: Problems) -> None:
    first: dict[Path | tuple[str, str], Record] = {}
    for split, records in splits.items():
        for record in records:
            # Without its file, only a COCO entry's name tells that an image is the same.
            key = record.image or (
                split,
                record.name if record.id is not None else str(record.origin),
            )
            if (other := first.setdefault(key, record)) is not record:
                problems.error(
                    f"{record.origin} and {other.origin} both annotate "
                    f"{record.image or record.name}. Remove one, or choose with data.train=, "
                    "data.val= and data.test=."
                )


def _with_distinct_names(samples: list[Sample]) -> list[Sample]:
    """Images of one name get as many of their folders before it as tell them apart."""
    for depth in range(2, 6):
        counts = Counter(sample.name for sample in samples)
        samples = [
            replace(sample, name="/".join(sample.path.parts[-depth:]))
            if counts[sample.name] > 1 and sample.path
            else sample
            for sample in samples
        ]
    return samples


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


def _note_similar_names(classes: list[str], problems: Problems) -> None:
    alike = defaultdict(list)
    for name in classes:
        alike[name.casefold()].append(name)
    for names in alike.values():
        if len(names) > 1:
            problems.note("classes that differ only in letter case, kept apart", ", ".join(names))
