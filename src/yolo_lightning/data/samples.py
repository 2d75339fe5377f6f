"""A data set as the rest of the package sees it: checked samples, in splits."""

from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo_lightning.boxes import Objects, Size
from yolo_lightning.data.problems import Problems
from yolo_lightning.images import DEFAULT_MAPPING, ImageFile, PixelMapping

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, eq=False)
class Sample:
    name: str  # what a results file calls the image
    size: Size
    objects: Objects
    path: Path | None = None
    digest: bytes = b""  # equal for copies of one image file
    id: int | str | None = None  # in COCO JSON
    # Close for near-copies. None until it is taken, and empty if there is nothing to compare.
    signature: bytes | None = field(default=None, kw_only=True, repr=False)
    mapping: PixelMapping = field(default=DEFAULT_MAPPING, kw_only=True, repr=False)
    # If repeated boxes were dropped, the objects with them. Older runs recorded those.
    with_repeats: Objects | None = field(default=None, kw_only=True, repr=False)
    # What a teacher adds to `objects`, for training alone.
    taught: Objects | None = field(default=None, kw_only=True, repr=False)

    def read(self, at_least: int | None = None) -> np.ndarray:
        """The image; see `ImageFile.decode` for `at_least`."""
        assert self.path is not None, "the data set was opened without its images"
        return ImageFile.open(self.path).decode(at_least, self.mapping)

    def with_mapping(self, mapping: PixelMapping) -> "Sample":
        """The sample as a model with that mapping reads it."""
        return self if mapping == self.mapping else self.changed(mapping=mapping)

    def changed(self, **fields: object) -> "Sample":
        """Like `dataclasses.replace`, but a subclass may have an `__init__` of its own."""
        sample = copy(self)
        vars(sample).update(fields)
        return sample

    @property
    def fingerprint(self) -> str:
        """What a model or a run knows the image by, wherever it is and whatever its name."""
        return self.digest[:8].hex()

    @property
    def origin(self) -> str:
        """What a message calls the image."""
        return str(self.path or self.name)

    def to_learn(self) -> tuple[np.ndarray, np.ndarray]:
        """The boxes, in fractions of the image, and labels of the objects that are trained on."""
        easy = self.objects[~self.objects.difficult]
        return easy.boxes / (*self.size, *self.size), easy.labels


@dataclass(frozen=True)
class DataSet:
    description: str  # how the files were understood
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]  # those of SPLITS that exist
    problems: Problems = field(default_factory=Problems)
    class_ids: dict[str, int] = field(default_factory=dict)  # in COCO JSON
    held_out: bool = False  # whether val was taken from train


class Request(NamedTuple):
    """How much of a data set is needed."""

    split: str | None = None  # one of SPLITS, or "auto" for the last that exists. None: all
    images: bool = True  # False lets image files be missing, and decodes only to hold out


EVERYTHING = Request()
