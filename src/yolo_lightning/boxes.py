"""Box geometry, and the two things that boxes stand for: objects and detections.

A box is (x_min, y_min, x_max, y_max) in continuous coordinates: the first pixel spans 0 to 1.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class Objects:
    """What is annotated in one image."""

    boxes: np.ndarray  # (n, 4) pixels
    labels: np.ndarray  # (n,) indices of classes
    difficult: np.ndarray  # (n,) bool: not trained on, and neither a hit nor a miss when scoring
    # COCO's protocol alone uses these two.
    crowd: np.ndarray | None = None  # (n,) bool; a crowd is also difficult
    areas: np.ndarray | None = None  # (n,) of the outline where known, else NaN
    weights: np.ndarray | None = None  # (n,) in the loss, where a teacher has added some objects

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: Any) -> "Objects":
        return Objects(*(None if each is None else each[which] for each in vars(self).values()))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Detections:
    """What a detector found in one image."""

    boxes: np.ndarray  # (n, 4) pixels
    scores: np.ndarray  # (n,)
    labels: np.ndarray  # (n,) indices into `classes`
    classes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: Any) -> "Detections":
        return replace(
            self, boxes=self.boxes[which], scores=self.scores[which], labels=self.labels[which]
        )

    @property
    def names(self) -> list[str]:
        """The class name of each box."""
        return [self.classes[label] for label in self.labels]


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    """Boxes (..., 4) from centres (..., 2) and widths and heights (..., 2)."""
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def iou[Array: (Tensor, np.ndarray)](a: Array, b: Array) -> Array:
    """Intersection over union of boxes (..., 4) that broadcast together. Empty boxes give 0."""
    intersection, union = _intersection_and_union(a, b)
    return intersection / union.clip(min=_library(a).finfo(union.dtype).tiny)


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less the share of the enclosing box that neither covers: it has a gradient when apart."""
    intersection, union = _intersection_and_union(a, b)
    hull = _area(torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2]))
    return intersection / (union + 1e-9) - (hull - union) / (hull + 1e-9)


def pairwise_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(n, m) from boxes (n, 4) and (m, 4)."""
    # Stored by coordinate, or NumPy's inner loops would have two steps each.
    return iou(np.asfortranarray(a, float)[:, None], np.asfortranarray(b, float))


def has_area(boxes: np.ndarray) -> np.ndarray:
    """Which of the boxes (n, 4) have a positive width and height."""
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def _intersection_and_union[Array: (Tensor, np.ndarray)](a: Array, b: Array) -> tuple[Array, Array]:
    library = _library(a)
    low, high = library.maximum(a[..., :2], b[..., :2]), library.minimum(a[..., 2:], b[..., 2:])
    shared = _area((high - low).clip(min=0))
    return shared, _area(a[..., 2:] - a[..., :2]) + _area(b[..., 2:] - b[..., :2]) - shared


def _area[Array: (Tensor, np.ndarray)](sizes: Array) -> Array:
    return sizes[..., 0] * sizes[..., 1]


def _library(array: Tensor | np.ndarray) -> Any:
    return torch if isinstance(array, Tensor) else np
