"""Figures that describe a data set."""

from collections.abc import Sequence

import numpy as np

from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.grid import responsible_cells


def describe(data: DataSet) -> list[str]:
    names = {"val": "val (held out by data.val_fraction)"} if data.held_out else {}
    counts = [f"{len(part):,} {names.get(split, split)}" for split, part in data.splits.items()]
    classes = f"{len(data.classes)} class{'es' * (len(data.classes) != 1)}"
    return [
        f"Data: {data.description}",
        f"      {classes}; images: {', '.join(counts)}",
        *(f"      {note}" for note in data.problems.notes()),
    ]


def lost_to_collisions(samples: Sequence[Sample], grid_size: int) -> float:
    """The share of objects that get no target, because another's centre is in their cell."""
    boxes = [sample.to_learn()[0] for sample in samples]
    images = np.repeat(np.arange(len(boxes)), [len(each) for each in boxes])
    if not len(images):
        return 0.0
    columns, rows = responsible_cells(np.concatenate(boxes), grid_size).T
    return 1 - len(np.unique((images * grid_size + rows) * grid_size + columns)) / len(images)
