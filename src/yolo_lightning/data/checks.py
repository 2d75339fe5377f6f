"""From any format's records to samples that are safe to train on."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from yolo_lightning.boxes import Objects, Size, has_area
from yolo_lightning.data.copies import without_unlabelled_copies
from yolo_lightning.data.folder import file_name, stem
from yolo_lightning.data.inspection import Facts, inspect_all, inspect_image, note_failures
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Record
from yolo_lightning.data.samples import SPLITS, DataSet, Request, Sample
from yolo_lightning.errors import UserError
from yolo_lightning.images import SIDEWAYS

FAR_OUTSIDE = 0.1  # of the image's side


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
        samples, unlabelled = [], set()
        # Which images without a label file are kept depends on their pixels.
        decode = request.images or any(record.origin == record.image for record in records)
        inspect = partial(_inspect, required=request.images, decode=decode)
        inspected = list(inspect_all(inspect, records, split))
        note_failures(inspected, split, problems)
        for record, facts in zip(records, inspected, strict=True):
            if not isinstance(facts, UserError):
                with problems.collecting():
                    samples.append(_sample(record, facts, labels, problems))
                    if record.origin == record.image:
                        unlabelled.add(samples[-1])
        samples = without_unlabelled_copies(samples, unlabelled, problems)
        checked[split] = _with_distinct_names(samples)
    _note_similar_names(classes, problems)
    return checked


def require_objects(data: DataSet) -> None:
    """Training needs something to find in every split."""
    for split, samples in data.splits.items():
        if all(sample.objects.difficult.all() for sample in samples):
            advice = " Raise data.val_fraction, or set it to 0."
            raise UserError(
                f"The {split} split has no objects to find ({data.description}; "
                f"{len(samples)} images in it).{advice * (data.held_out and split == 'val')}"
            )


def _inspect(record: Record, required: bool, decode: bool) -> Facts | UserError | None:
    if record.image is None:
        missing = UserError(
            f"{record.origin}: there is no image for {stem(record.name)}. "
            "If the images are in another folder, give it as data.images=."
        )
        return missing if required else None
    return inspect_image(record.image, decode)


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
    first: dict[tuple[object, ...], int] = {}
    unique = kept.copy()
    for index, box in enumerate(record.boxes):
        key = box.name, box.corners, box.difficult
        if kept[index] and first.setdefault(key, index) != index:
            problems.note("repeated boxes, dropped", f"{record.origin}, {box.place}")
            unique[index] = False
    name = stem(record.image.name if record.image else file_name(record.name))
    size, digest = (facts.size, facts.digest) if facts else (record.size or (0, 0), b"")
    return Sample(
        *(name, size, objects[unique], record.image, digest, record.id),
        signature=facts.signature if facts else None,
        with_repeats=objects[kept] if (unique != kept).any() else None,
    )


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
            # Without its file, only its name in a table tells that an image is the same.
            in_table = record.name != record.origin.name
            key = record.image or (split, record.name if in_table else str(record.origin))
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


def _note_similar_names(classes: list[str], problems: Problems) -> None:
    alike = defaultdict(list)
    for name in classes:
        alike[name.casefold()].append(name)
    for names in alike.values():
        if len(names) > 1:
            problems.note("classes that differ only in letter case, kept apart", ", ".join(names))
