"""A detector at one score threshold: which is best, and what it gets wrong there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yolo_lightning.boxes import Detections, Objects, pairwise_iou
from yolo_lightning.metrics.ranking import Ranking

UNMATCHED = -1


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


def pair_up(found: Detections, true: Objects, min_iou: float) -> np.ndarray:
    """The object that each detection takes, by falling score: of its own class if it can."""
    overlap = pairwise_iou(found.boxes, true.boxes)
    taken, free = np.full(len(found), UNMATCHED), np.ones(len(true), bool)
    same = found.labels[:, None] == true.labels
    for allowed in (same, ~same):
        choices = np.where(allowed & (overlap >= min_iou), overlap, 0)
        waiting = np.flatnonzero(choices.any(axis=1) & (taken == UNMATCHED))
        for index in waiting[np.argsort(-found.scores[waiting], kind="stable")]:
            if (open_choices := choices[index] * free).any():
                taken[index] = open_choices.argmax()
                free[taken[index]] = true.difficult[taken[index]]
    return taken


def confusions(found: Detections, true: Objects, min_iou: float) -> np.ndarray:
    """(n, 2) pairs of true and detected class; UNMATCHED is nothing. Without difficult objects."""
    taken = pair_up(found, true, min_iou)
    counted = ~np.append(true.difficult, False)[taken]
    detected = np.column_stack([np.append(true.labels, UNMATCHED)[taken], found.labels])[counted]
    missed = true.labels[~true.difficult & ~np.isin(np.arange(len(true)), taken)]
    return np.vstack([detected, np.column_stack([missed, np.full(len(missed), UNMATCHED)])])
