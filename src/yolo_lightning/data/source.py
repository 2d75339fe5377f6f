"""The settings that every choice of `data` shares, and the steps that end every load."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from yolo_lightning.boxes import Objects
from yolo_lightning.data.cache import remembered
from yolo_lightning.data.copies import note_copies
from yolo_lightning.data.hold_out import hold_out, with_validation
from yolo_lightning.data.inspection import inspect_all, inspect_image, inspect_pixels, note_failures
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.samples import EVERYTHING, SPLITS, DataSet, Request, Sample
from yolo_lightning.errors import UserError


class DataSource(BaseModel, ABC):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    image_size: Annotated[int, Field(ge=32, le=4096)] | Literal["auto"] = 448
    batch_size: PositiveInt = 64
    workers: NonNegativeInt | None = None
    val_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.1
    split_seed: int = 0

    @abstractmethod
    def read(self, request: Request) -> DataSet:
        """The splits that the data comes with."""

    def load_as_given(self, request: Request = EVERYTHING) -> DataSet:
        """The checked data, in the splits that it comes with."""
        return self._remembered(self._as_given, request)

    def load(self, request: Request = EVERYTHING, *, trained_on: Collection[str] = ()) -> DataSet:
        """The data, with a validation split taken from training if it has none.

        It avoids the fingerprints in `trained_on` and their near-copies, unless that is everything.
        """
        return self._remembered(self._with_validation, request, sorted(trained_on))

    def _places(self) -> list[Path]:
        """The folders and files that `read` depends on, if they are known to be all."""
        return []

    def _remembered(self, load: Callable[..., DataSet], *arguments: object) -> DataSet:
        if not (places := self._places()):
            return load(*arguments)
        settings = self.model_dump(exclude={"image_size", "batch_size", "workers"})
        return remembered(places, (settings, arguments), lambda: load(*arguments))

    def _as_given(self, request: Request) -> DataSet:
        data = self.read(request)
        _refuse_unusable(data, f"{type(self).__name__}.read")
        splits, problems = data.splits, Problems(data.problems)
        if request.images:
            splits = {split: _identified(splits[split], split, problems) for split in splits}
        note_copies(splits, problems)
        return replace(data, splits=splits, problems=problems)

    def _with_validation(self, request: Request, trained_on: Collection[str]) -> DataSet:
        data = self._as_given(request)
        if "val" in data.splits or "train" not in data.splits or not self.val_fraction:
            return data
        train = data.splits["train"]
        if not request.images:  # the hold-out depends on the pixels, so read those that are there
            found = zip(train, inspect_all(_identify, train, "train"), strict=True)
            train = [new if isinstance(new, Sample) else old for old, new in found]
            data = replace(data, splits=data.splits | {"train": train})
        held = hold_out(train, self.val_fraction, self.split_seed, data.problems, trained_on)
        return with_validation(data, held)


def _refuse_unusable(data: DataSet, reader: str) -> None:
    if not isinstance(data, DataSet):
        raise UserError(f"{reader} should return a DataSet, not {type(data).__name__}.")
    known = set(range(len(data.classes)))
    for split, samples in data.splits.items():
        if split not in SPLITS:
            raise UserError(f"{reader}: the split {split!r} is not one of {', '.join(SPLITS)}.")
        for sample in samples:
            if not (isinstance(sample, Sample) and isinstance(sample.objects, Objects)):
                raise UserError(f"{reader}: {split} should hold Samples, each with its Objects.")
            if fault := _fault(sample.objects, known):
                raise UserError(f"{reader}: {sample.origin} {fault}.")


def _fault(objects: Objects, known: set[int]) -> str | None:
    boxes, labels, difficult = arrays = objects.boxes, objects.labels, objects.difficult
    if not (
        all(isinstance(each, np.ndarray) for each in arrays)
        and boxes.shape == (labels.size, 4)
        and labels.shape == difficult.shape == (labels.size,)
        and labels.dtype.kind in "iu"
        and difficult.dtype == bool
    ):
        return "needs NumPy arrays of boxes (n, 4), integer labels (n,) and bool difficult (n,)"
    if unknown := set(labels.tolist()) - known:
        return f"has the label {min(unknown)}, but the classes are numbered 0 to {len(known) - 1}"
    return None


def _identified(samples: list[Sample], split: str, problems: Problems) -> list[Sample]:
    """The samples, each with a digest and a signature. Those that cannot be read are reported."""
    if all(map(_is_identified, samples)):
        return samples
    found = list(inspect_all(_identify, samples, split))
    note_failures(found, split, problems)
    return [each for each in found if isinstance(each, Sample)]


def _is_identified(sample: Sample) -> bool:
    return bool(sample.digest) and sample.signature is not None


def _identify(sample: Sample) -> Sample | UserError:
    if _is_identified(sample):
        return sample
    # A subclass's file may not be the image: many frames can share the path of one video.
    if type(sample).read is not Sample.read:
        facts = inspect_pixels(sample)
    elif isinstance(sample.path, Path):
        facts = inspect_image(sample.path)
    else:
        return UserError(f"{sample.name}: a Sample needs a pathlib.Path, or a read() of its own.")
    if isinstance(facts, UserError):
        return facts
    if facts.size != tuple(sample.size):
        return UserError(
            f"{sample.origin}: the Sample's width and height are {tuple(sample.size)}, "
            f"but the upright image's are {facts.size}."
        )
    return sample.changed(digest=sample.digest or facts.digest, signature=facts.signature)
