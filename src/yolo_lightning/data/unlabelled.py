"""A folder of images without labels, for a teacher to label."""

from pathlib import Path

import numpy as np

from yolo_lightning.boxes import Objects
from yolo_lightning.data.folder import walk
from yolo_lightning.data.inspection import Facts, inspect_all, inspect_image, note_failures
from yolo_lightning.data.near_copies import earlier_look_alikes
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.errors import UserError
from yolo_lightning.images import IMAGE_SUFFIXES

_NOTHING = Objects(np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, bool))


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
