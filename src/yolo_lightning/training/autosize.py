"""The grid, input size and run length that suit a data set, for settings given as `auto`."""

from collections.abc import Sequence

import numpy as np

from yolo_lightning.data.samples import Sample
from yolo_lightning.data.statistics import lost_to_collisions

# Grid, and the input size that goes with it: first 32 px a cell, then 16, to bound the cost.
SIZES = {7: 224, 10: 320, 20: 320, 28: 448}
MAX_LOST = 0.03


def choose_grid(samples: Sequence[Sample]) -> int:
    """The coarsest grid that loses few objects, and where every class typically spans a cell."""
    boxes, labels = map(np.concatenate, zip(*(each.to_learn() for each in samples), strict=True))
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
    small = min(np.median(sides[labels == label]) for label in np.unique(labels))
    fits = (s for s in SIZES if small * s >= 1 and lost_to_collisions(samples, s) <= MAX_LOST)
    return next(fits, max(SIZES))


def choose_image_size(grid_size: int) -> int:
    return SIZES.get(grid_size, grid_size * (32 if grid_size <= 14 else 16))


def choose_epochs(samples: Sequence[Sample], batch_size: int) -> int:
    """More steps for more objects, though far from in proportion, and always a dozen passes."""
    images = 800 * sum(len(sample.objects) for sample in samples) ** (1 / 3)
    per_epoch = len(samples) - len(samples) % min(batch_size, len(samples))
    return max(12, round(images / per_epoch))
