"""What result files call images and classes, and which ones their names mean."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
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
    references: Collection[Reference], samples: Sequence[Sample], data: DataSet, file: Path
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
    return places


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
            likeness = {index: self._likeness(index, parts[:-1], key) for index in found}
            best = max(likeness.values())
            found = [index for index in found if likeness[index] == best]
        return found

    def _is_in(self, index: int, split: str) -> bool:
        """By the data's splits, or by its nearest folder that is named for one."""
        named = (split_of_name(folder, False) for folder in reversed(self._folders(index)))
        return split in (self.splits[index], next(filter(None, named), None))

    def _likeness(self, index: int, folders: list[str], key: int | str | None) -> tuple[int, ...]:
        pairs = zip(reversed(self._folders(index)), reversed(folders), strict=False)
        shared = [*(ours == theirs for ours, theirs in pairs), False].index(False)
        in_split = any(split_of_name(folder) == self.splits[index] for folder in folders)
        return shared, in_split, key is not None and key == self.samples[index].id

    def _folders(self, index: int) -> tuple[str, ...]:
        path = self.samples[index].path
        return path.parent.parts if path else ()


def _splits_of(samples: Sequence[Sample], data: DataSet) -> list[str]:
    homes = {sample: split for split, part in data.splits.items() for sample in part}
    return [homes.get(sample, "all") for sample in samples]


def _loose(name: str) -> int | str:
    """Without ids of its own, the image 000042 is what a COCO file calls 42."""
    return int(name) if name.isdecimal() and len(name) < 19 else name.casefold()
