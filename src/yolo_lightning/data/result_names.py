"""What result files call images and classes, and which ones their names mean."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from filecmp import cmp
from pathlib import Path
from typing import NamedTuple

from yolo_lightning.data.folder import parts_of, split_of_name, stem
from yolo_lightning.data.records import clean_name
from yolo_lightning.data.samples import SPLITS, DataSet, Sample
from yolo_lightning.errors import UserError
from yolo_lightning.system.names import UNPRINTABLE, folded, percent_encoded, shortened, with_hash

MAX_CLASS_BYTES = 200  # leaves room for the rest of a file's name


class Reference(NamedTuple):
    """An image as a result file gives it: by name, by id, or both."""

    name: str | None
    id: int | str | None = None

    def __str__(self) -> str:
        return repr(self.name or self.id)


def image_names(samples: Sequence[Sample], data: DataSet) -> list[str]:
    """Distinct, and fit for a line of text. If splits share a name, all begin with their split."""
    names = [percent_encoded(each.name, rf"{UNPRINTABLE}|^\s|\s$") for each in samples]
    splits = _splits_of(samples, data)
    if len({*zip(names, splits, strict=True)}) > len({*names}):
        names = [f"{split}/{name}" for split, name in zip(splits, names, strict=True)]
    # Annotations without their images have no folders to tell them apart.
    counts, seen = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        if counts[name] > 1:
            seen[name] += 1
            names[index] = f"{name}#{seen[name]}"
    return names


def image_ids(samples: Sequence[Sample]) -> list[int | str]:
    """Those of the COCO annotations if all are distinct, or else a count from 1."""
    ids = [sample.id for sample in samples if sample.id is not None]
    return ids if len({*ids}) == len(samples) else [*range(1, len(samples) + 1)]


def class_file_names(classes: Sequence[str]) -> list[str]:
    """For each class, its part of a file name. No two are one file, on any file system."""
    names = [percent_encoded(name) for name in classes]
    counts = Counter(map(folded, names))
    return [
        (shortened if counts[folded(name)] == 1 else with_hash)(name, MAX_CLASS_BYTES)
        for name in names
    ]


def find_images(
    references: Sequence[Reference], samples: Sequence[Sample], data: DataSet, file: Path
) -> list[int]:
    """For each reference, the index of its sample, or -1."""
    images = _Images(samples, data)
    starts = {each.name.partition("/")[0] for each in references if each.name and "/" in each.name}
    several_splits = len(starts & {*SPLITS}) > 1
    places = []
    for reference in references:
        found = images.candidates(reference, several_splits)
        if len(found) > 1:
            first, second = (images.written[index] for index in found[:2])
            raise UserError(
                f"{file}: the image {reference} could be {first!r} or {second!r}. Score one split "
                "at a time with split=, or give the images those names."
            )
        places.append(found[0] if found else -1)

    # train/1.jpg and val/1.jpg both fit the 1 of val, and only one of them is that image.
    claims = defaultdict(list)
    for number, (reference, place) in enumerate(zip(references, places, strict=True)):
        if place >= 0 and len(parts := parts_of(reference.name or "")) > 1:
            claims[place].append((images.likeness(place, parts, reference.id), parts[:-1], number))
    for place, rivals in claims.items():
        best, folders, winner = max(rivals)
        for likeness, others, number in rivals:
            if likeness < best:
                places[number] = -1
            elif others != folders:
                raise UserError(
                    f"{file}: {references[number]} and {references[winner]} could both be the "
                    f"image {images.written[place]!r}. Keep only one of them in the file."
                )
    return places


def find_sources(
    references: Sequence[Reference], samples: Sequence[Sample], data: DataSet, file: Path
) -> list[int]:
    """The same for the paths that `predict` read: by place if any is the data's, else by name."""
    homes = {_place(sample.path): index for index, sample in enumerate(samples) if sample.path}
    paths = [Path(each.name or "") for each in references]
    places = [homes.get(_place(path), -1) for path in paths]
    if max(places, default=0) >= 0:
        return places
    places = find_images(references, samples, data, file)
    return [
        -1 if place < 0 or _of_other_splits(path, samples[place].path) else place
        for path, place in zip(paths, places, strict=True)
    ]


def _place(path: Path) -> tuple[str, str]:
    return os.path.realpath(path.parent), path.name


def _of_other_splits(theirs: Path, ours: Path | None) -> bool:
    """Whether their folders are named for different splits, and they are not known to be copies."""
    splits = {_named_split(parts_of(str(each or ""))[:-1]) for each in (theirs, ours)}
    if ours is None or None in splits or len(splits) == 1:
        return False
    try:
        return not cmp(theirs, ours, shallow=False)
    except OSError:
        return True


def _named_split(folders: Sequence[str]) -> str | None:
    """By the nearest folder that is named for one."""
    return next(filter(None, (split_of_name(folder, False) for folder in reversed(folders))), None)


class _Images:
    def __init__(self, samples: Sequence[Sample], data: DataSet) -> None:
        self.samples, self.splits = samples, _splits_of(samples, data)
        self.written = image_names(samples, data)
        self.exact = {name: index for index, name in enumerate(self.written)}
        self.by_name: dict[str, list[int]] = defaultdict(list)
        self.by_id: dict[int | str, list[int]] = defaultdict(list)
        self.loose: dict[int | str, list[int]] = defaultdict(list)
        for index, sample in enumerate(samples):
            for name in {clean_name(sample.name), self.written[index]}:
                self.by_name[name].append(index)
            self.loose[_loose(sample.name)].append(index)
            if sample.id is not None:
                self.by_id[sample.id].append(index)

    def candidates(self, reference: Reference, several_splits: bool) -> list[int]:
        name, key = reference
        if not name and isinstance(key, int):
            return (self.by_id or self.loose).get(key, [])
        name = name or str(key)
        if name in self.exact:
            return [self.exact[name]]
        parts = parts_of(name) or [""]
        tails = (*("/".join(parts[start:]) for start in range(len(parts))), stem(parts[-1]))
        found = next((self.by_name[tail] for tail in tails if tail in self.by_name), None)
        found = found or self.by_id.get(name) or self.loose.get(_loose(stem(parts[-1])), [])
        if several_splits and parts[0] in SPLITS:  # train/1 is not the 1 of val
            found = [index for index in found if self._is_in(index, parts[0])]
        if len(found) > 1:
            likeness = {index: self.likeness(index, parts, key) for index in found}
            best = max(likeness.values())
            found = [index for index in found if likeness[index] == best]
        return found

    def _is_in(self, index: int, split: str) -> bool:
        return split in (self.splits[index], _named_split(self._folders(index)))

    def likeness(self, index: int, parts: list[str], key: int | str | None) -> tuple[int, ...]:
        """How well a path and an id fit a sample."""
        sample, folders = self.samples[index], parts[:-1]
        pairs = zip(reversed(self._folders(index)), reversed(folders), strict=False)
        shared = [*(ours == theirs for ours, theirs in pairs), False].index(False)
        in_split = any(split_of_name(folder) == self.splits[index] for folder in folders)
        same_file = sample.path is not None and clean_name(sample.path.name) == parts[-1]
        return shared, in_split, key is not None and key == sample.id, same_file

    def _folders(self, index: int) -> tuple[str, ...]:
        path = self.samples[index].path
        return path.parent.parts if path else ()


def _splits_of(samples: Sequence[Sample], data: DataSet) -> list[str]:
    homes = {sample: split for split, part in data.splits.items() for sample in part}
    return [homes.get(sample, "all") for sample in samples]


def _loose(name: str) -> int | str:
    """Without ids of its own, the image 000042 is what a COCO file calls 42."""
    return int(name) if name.isdecimal() and len(name) < 19 else name.casefold()
