"""What suits a data set, for the settings that are given as `auto`."""

import math
from collections.abc import Sequence

import numpy as np

from yolo_lightning.data.samples import Sample
from yolo_lightning.data.statistics import lost_to_collisions, object_sides
from yolo_lightning.training.feature_cache import VIEW_DTYPE

GRIDS = 14, 20, 28
MAX_LOST = 0.03
MIN_VIEWS, MAX_VIEWS = 4, 12
MAX_CACHE_BYTES = 8e9


def choose_grid(samples: Sequence[Sample]) -> int:
    """The coarsest grid that loses few objects, and where every class typically spans 1.5 cells."""
    sides, labels = object_sides(samples)
    small = min(np.median(sides[labels == label]) for label in np.unique(labels))
    fits = (s for s in GRIDS if small * s >= 1.5 and lost_to_collisions(samples, s) <= MAX_LOST)
    return next(fits, GRIDS[-1])


def choose_dropped_stages(samples: Sequence[Sample]) -> int:
    """The last stage tells large objects apart, but is too coarse to place small ones."""
    return int(np.median(object_sides(samples)[0]) < 0.25)


def choose_image_size(grid_size: int) -> int:
    """16 px a cell, but no less than what trunks are pretrained at."""
    return max(224, 16 * grid_size)


def choose_views(images: int, feature_shape: tuple[int, ...]) -> int:
    """As many as fit, or no cache if they would be so few that the head learns them by heart."""
    fit = int(MAX_CACHE_BYTES / (images * math.prod(feature_shape) * VIEW_DTYPE.itemsize))
    return min(fit, MAX_VIEWS) if fit >= MIN_VIEWS else 0


def choose_epochs(samples: Sequence[Sample], batch_size: int) -> int:
    """More steps for more objects, though far from in proportion, and always a dozen passes."""
    images = 1600 * sum(len(sample.objects) for sample in samples) ** (1 / 3)
    per_epoch = len(samples) - len(samples) % min(batch_size, len(samples))
    return max(12, round(images / per_epoch))
