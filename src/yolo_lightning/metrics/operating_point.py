"""A detector at one score threshold: which is best, and what it gets wrong there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.error_types import NEAR
from yolo_lightning.metrics.overlaps import best_overlaps, close_pairs
from yolo_lightning.metrics.ranking import Ranking

UNMATCHED, BACKGROUND = -1, -2


class OperatingPoint(NamedTuple):
    min_score: float
    f1: float
    precision: float
    recall: float


def best_f1(rankings: Sequence[Ranking]) -> OperatingPoint:
    """The one threshold for all classes with the best F1 over all objects."""
    scores = np.concatenate([each.scores for each in rankings])
    if not len(scores):
        return OperatingPoint(0.0, 0.0, 0.0, 0.0)
    order = np.argsort(-scores, kind="stable")
    scores = scores[order]
    hits = np.concatenate([np.diff(each.hits, prepend=0) for each in rankings])[order].cumsum()
    positives, kept = sum(each.positives for each in rankings), np.arange(1, len(scores) + 1)
    following = np.append(scores[1:], scores[-1] - (abs(scores[-1]) or 1))
    f1 = np.where(scores > following, 2 * hits / (kept + positives), -1)  # not among equal scores
    at = f1.argmax()
    values = (scores[at] + following[at]) / 2, f1[at], hits[at] / kept[at], hits[at] / positives
    return OperatingPoint(*map(float, values))


def at_threshold(rankings: Sequence[Ranking], min_score: float) -> OperatingPoint:
    """F1, precision and recall over all objects, of the detections above `min_score`."""
    precision, recall, f1 = np.nan_to_num(at_thresholds(rankings, np.array([min_score])))[:, 0]
    return OperatingPoint(min_score, float(f1), float(precision), float(recall))


def at_thresholds(rankings: Sequence[Ranking], thresholds: np.ndarray) -> np.ndarray:
    """(3, n): precision, recall and F1 above each threshold. NaN where nothing is counted."""
    counts = [np.searchsorted(-each.scores, -thresholds) for each in rankings]
    hits = sum(np.append(0, each.hits)[n] for each, n in zip(rankings, counts, strict=True))
    kept, positives = sum(counts), sum(each.positives for each in rankings)
    with np.errstate(invalid="ignore"):
        return np.array([hits / kept, hits / positives, 2 * hits / (kept + positives)])


def pair_up(found: Detections, true: Objects, min_iou: float) -> np.ndarray:
    """The object that each detection takes, by falling score: of its own class if it can."""
    taken, free = np.full(len(found), UNMATCHED), np.ones(len(true), bool)
    ranked = np.argsort(-found.scores, kind="stable")
    for own_class in (True, False):
        waiting = ranked[taken[ranked] == UNMATCHED]
        for places, targets, overlap in close_pairs(found.boxes[waiting], true.boxes, min_iou):
            detections = waiting[places]
            allowed = (found.labels[detections] == true.labels[targets]) == own_class
            order = np.lexsort((-overlap, places))
            order = order[allowed[order] & free[targets[order]]]
            for index, target in zip(detections[order], targets[order], strict=True):
                if taken[index] == UNMATCHED and free[target]:
                    taken[index], free[target] = target, true.difficult[target]
    return taken


def confusions(
    found: Detections, true: Objects, min_iou: float, everything: Objects | None = None
) -> np.ndarray:
    """(n, 2) pairs of true and detected class, without difficult objects. UNMATCHED is nothing.

    As among the error types, a detection is BACKGROUND only if it is near no object: none of
    `everything`, if `true` is only a part of that.
    """
    taken = pair_up(found, true, min_iou)
    labels, spare = np.append(true.labels, UNMATCHED)[taken], np.flatnonzero(taken == UNMATCHED)
    near, _ = best_overlaps(found.boxes[spare], (everything or true).boxes, NEAR)
    labels[spare[near < 0]] = BACKGROUND
    detected = np.column_stack([labels, found.labels])[~np.append(true.difficult, False)[taken]]
    missed = true.labels[~true.difficult & ~np.isin(np.arange(len(true)), taken)]
    return np.vstack([detected, np.column_stack([missed, np.full(len(missed), UNMATCHED)])])
