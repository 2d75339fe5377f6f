"""The pairs of boxes that overlap, found in bounded memory however many boxes there are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from yolo_lightning.boxes import iou

PAIRS_AT_ONCE = 250_000  # about 50 MB


class Pairs(NamedTuple):
    first: np.ndarray  # indices, rising
    second: np.ndarray
    iou: np.ndarray


def close_pairs(a: np.ndarray, b: np.ndarray, min_iou: float) -> Iterator[Pairs]:
    """Boxes of `a` and `b` that touch, with IoU ≥ `min_iou`. A box of `a` is in one part only."""
    step = max(1, PAIRS_AT_ONCE // max(1, len(b)))
    left, top, right, bottom = np.ascontiguousarray(b.T)
    for start in range(0, len(a), step):
        x0, y0, x1, y1 = a[start : start + step].T[..., None]
        first, second = np.nonzero((x0 < right) & (left < x1) & (y0 < bottom) & (top < y1))
        yield close_among(a, b, first + start, second, min_iou)


def best_overlaps(
    a: np.ndarray,
    b: np.ndarray,
    min_iou: float,
    labels: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each box of `a`, the index of the one of `b` that it overlaps most, and their IoU.

    They are -1 and 0 below `min_iou`. With the `labels` of both, only boxes of one class count.
    """
    index, best = np.full(len(a), -1), np.zeros(len(a))
    for first, second, overlap in close_pairs(a, b, min_iou):
        if labels:
            same = labels[0][first] == labels[1][second]
            first, second, overlap = first[same], second[same], overlap[same]
        top = best_of_each(first, overlap)
        index[first[top]], best[first[top]] = second[top], overlap[top]
    return index, best


def best_of_each(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The position of the largest value in each group; of equal ones, the first."""
    order = np.lexsort((-values, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def close_among(
    a: np.ndarray, b: np.ndarray, first: np.ndarray, second: np.ndarray, min_iou: float
) -> Pairs:
    """Those of the given pairs with IoU ≥ `min_iou`."""
    overlap = iou(torch.from_numpy(a[first]).double(), torch.from_numpy(b[second]).double()).numpy()
    close = overlap >= min_iou
    return Pairs(first[close], second[close], overlap[close])
