"""Knowing a data set again by its pixels, labels and splits, wherever its files are."""

import hashlib
import zlib
from collections import defaultdict
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.errors import UserError

_IMAGE, _KEY = 16, 24  # digits of an image's fingerprint, and of that with its labels'


class DataRecord(BaseModel, frozen=True):
    """What a run keeps of its data."""

    classes: list[str]
    held_out: bool
    splits: dict[str, str]  # each image's key, in order and joined

    @classmethod
    def of(cls, data: DataSet) -> "DataRecord":
        splits = {name: "".join(map(_key, samples)) for name, samples in data.splits.items()}
        return cls(classes=list(data.classes), held_out=data.held_out, splits=splits)

    @property
    def id(self) -> str:
        """Equal for equal data, in whatever order."""
        content = self.classes, [(name, sorted(self._keys(name))) for name in self.splits]
        return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]

    def restore(self, data: DataSet) -> DataSet:
        """`data` with the recorded splits and order. If it is other data, an error says how."""
        if list(data.classes) != self.classes:
            raise changed_data("its classes are different")
        found: dict[tuple[str, str], list[Sample]] = defaultdict(list)
        recorded = {key for name in self.splits for key in self._keys(name)}
        for name, samples in data.splits.items():
            for sample in reversed(samples):
                if sample.with_repeats and _key(sample) not in recorded:
                    sample = sample.changed(objects=sample.with_repeats)
                found[_origin(name, data.held_out), _key(sample)].append(sample)

        splits: dict[str, list[Sample]] = {name: [] for name in self.splits}
        homes, missing = defaultdict(set), []
        for name, samples in splits.items():
            for key in self._keys(name):
                homes[key[:_IMAGE]].add(origin := _origin(name, self.held_out))
                if found[origin, key]:
                    samples.append(found[origin, key].pop())
                else:
                    missing.append(key[:_IMAGE])
        # Not the copies of another split's images, which `without_scored_copies` left out.
        gone = set(missing)
        new = [
            sample
            for (origin, key), samples in found.items()
            for sample in samples
            if key[:_IMAGE] in gone or not homes[key[:_IMAGE]] - {origin}
        ]
        if missing or new:
            raise changed_data(_difference(missing, new))
        return replace(data, splits=splits, held_out=self.held_out)

    def _keys(self, split: str) -> list[str]:
        text = self.splits[split]
        return [text[start : start + _KEY] for start in range(0, len(text), _KEY)]


def changed_data(how: str) -> UserError:
    return UserError(
        f"The data is not what this run began with: {how}. Its scores would no longer compare. "
        "To go on from its weights, start a new run with init_from=RUN."
    )


def without_scored_copies(data: DataSet) -> DataSet:
    """Nothing that is scored is trained on. A split that only repeats train is dropped."""
    splits = dict(data.splits)
    for name in ("val", "test"):
        scored = {sample.fingerprint for sample in splits.get(name, ())}
        train = splits.get("train", [])
        kept = [sample for sample in train if sample.fingerprint not in scored]
        if train and not kept:
            data.problems.note("splits that only repeat train, dropped", name)
            del splits[name]
        elif len(kept) < len(train):
            splits["train"] = kept
            for sample in (each for each in train if each.fingerprint in scored):
                kind = f"training images that {name} has too, not trained on"
                data.problems.note(kind, str(sample.path or sample.name))
    return replace(data, splits=splits)


def _origin(split: str, held_out: bool) -> str:
    return "train" if held_out and split == "val" else split


def _key(sample: Sample) -> str:
    objects = sample.objects
    rows = np.column_stack([(objects.boxes * 100).round(), objects.labels, objects.difficult])
    ordered = rows[np.lexsort(rows.T)].astype("<i8")
    return f"{sample.fingerprint}{zlib.crc32(ordered.tobytes()):08x}"


def _difference(missing: list[str], new: list[Sample]) -> str:
    gone = set(missing)
    changed = [sample for sample in new if sample.fingerprint in gone]
    added = [sample for sample in new if sample.fingerprint not in gone]
    parts = [
        f"{len(samples):,} {what} (first: {samples[0].path or samples[0].name})"
        for what, samples in (("with other labels or in another split", changed), ("new", added))
        if samples
    ]
    if len(missing) > len(changed):
        parts.append(f"{len(missing) - len(changed):,} missing")
    return f"of its images, {', '.join(parts)}"
