"""A folder of images without labels, for learning from a teacher."""

from pathlib import Path

import numpy as np

from yolo_lightning.boxes import Objects
from yolo_lightning.data.folder import walk
from yolo_lightning.data.inspection import Facts, inspect_all, inspect_image, note_failures
from yolo_lightning.data.near_copies import earlier_look_alikes
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.samples import DataSet, Request, Sample
from yolo_lightning.data.source import DataSource
from yolo_lightning.errors import UserError
from yolo_lightning.images import IMAGE_SUFFIXES

_NOTHING = Objects(np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, bool))


class ImageFolder(DataSource):
    """For pretraining, where an image is one object. All are of one class."""

    root: Path

    def read(self, request: Request) -> DataSet:
        problems, label, easy = Problems(), np.zeros(1, np.int64), np.zeros(1, bool)
        samples = [
            each.changed(objects=Objects(np.array([[0, 0, *each.size]], float), label, easy))
            for each in read_images(self.root, "data.root", problems)
        ]
        return DataSet(f"the images in {self.root}", ("image",), {"train": samples}, problems)


def read_images(root: Path, key: str, problems: Problems) -> list[Sample]:
    """Each image at any depth, once, in an order that does not depend on the files' names."""
    if not root.is_dir():
        raise UserError(f"{key}: there is no folder {root}.")
    paths = [path for path in walk(root) if path.suffix.lower() in IMAGE_SUFFIXES]
    if not paths:
        raise UserError(f"{key}: there are no images in {root}.")
    inspected = list(inspect_all(inspect_image, paths, "unlabelled"))
    note_failures(inspected, "unlabelled", problems)
    problems.raise_errors()
    samples = {
        facts.digest: Sample(
            path.stem, facts.size, _NOTHING, path, facts.digest, signature=facts.signature
        )
        for path, facts in zip(paths, inspected, strict=True)
        if isinstance(facts, Facts)
    }
    return [samples[digest] for digest in sorted(samples)]


def new_images(root: Path, data: DataSet) -> list[Sample]:
    """Without those that the data has, and those that look like one of its val or test images."""
    images = read_images(root, "unlabelled", data.problems)
    known = {sample.digest for split in data.splits.values() for sample in split}
    scored = [*data.splits.get("val", ()), *data.splits.get("test", ())]
    others = [sample for sample in images if sample.digest not in known]
    sides = np.arange(len(others) + len(scored)) < len(others)
    alike = earlier_look_alikes([*others, *scored], sides) if others and scored else {}
    for sample in (sample for sample in images if sample.digest in known):
        data.problems.note("unlabelled images that the data has too, left out", sample.origin)
    for index in alike:
        kind = "unlabelled images that look like val or test images, left out"
        data.problems.note(kind, others[index].origin)
    return [sample for index, sample in enumerate(others) if index not in alike]
