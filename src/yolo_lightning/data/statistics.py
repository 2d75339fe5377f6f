"""Figures that describe a data set."""

from collections.abc import Sequence

import numpy as np

from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.framing import mean_side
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


def object_shapes(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """Each object's width and height (n, 2) as shares of its image's mean side, and its label."""
    shapes, labels = [], []
    for sample in samples:
        boxes, own = sample.to_learn()
        shapes.append((boxes[:, 2:] - boxes[:, :2]) * sample.size / mean_side(sample.size))
        labels.append(own)
    return np.concatenate(shapes), np.concatenate(labels)


def object_sides(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """Each object's mean side as a share of its image's, and its label."""
    shapes, labels = object_shapes(samples)
    return np.sqrt(shapes.prod(axis=1)), labels


def typical_sizes(samples: Sequence[Sample]) -> dict[str, float | None]:
    """What a model's `Provenance` keeps of the sizes in its training data."""
    images, objects = [mean_side(sample.size) for sample in samples], object_sides(samples)[0]
    return {
        "typical_image": float(np.median(images)),
        "largest_image": float(np.percentile(images, 99)),  # not the odd poster among them
        "typical_object": float(np.median(objects)) if len(objects) else None,
    }
