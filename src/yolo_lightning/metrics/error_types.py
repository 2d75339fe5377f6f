"""The paper's error analysis (section 4.2), after Hoiem, Chodpathumwan and Dai."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.matching import HIT, IGNORED
from yolo_lightning.metrics.overlaps import close_pairs

TYPES = ("correct", "localisation", "similar", "other", "background")
NEAR = 0.1  # the IoU from which a detection is about an object at all
FEW = 10  # detections, below which a class's shares are mostly chance
VOC_SIMILAR = (
    ("bird", "cat", "cow", "dog", "horse", "sheep", "person"),
    ("aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train"),
    ("chair", "diningtable", "sofa"),
    ("aeroplane", "bird"),
)


class ErrorRow(NamedTuple):
    name: str
    shares: np.ndarray  # of TYPES
    objects: int | None = None  # if the row is one class
    few: bool = False


def similarity(classes: Sequence[str], groups: Sequence[Sequence[str]]) -> np.ndarray:
    """(C, C): whether two classes share a group. Groups may overlap."""
    member = np.array([[name in group for name in classes] for group in groups], int)
    member = member.reshape(len(groups), len(classes))
    return member.T @ member > 0


def error_shares(
    detections: Sequence[Detections],
    objects: Sequence[Objects],
    outcomes: np.ndarray,
    similar: np.ndarray,
) -> np.ndarray:
    """(C, 5): the shares of TYPES among a class's N best detections, N being its objects.

    `outcomes` are the VOC metric's, for all detections in order. A class without objects or
    without detections has NaN.
    """
    types = np.concatenate(
        [_nearest(*pair, similar) for pair in zip(detections, objects, strict=True)]
    )
    types[outcomes == HIT] = 0
    scores = np.concatenate([found.scores for found in detections])
    labels = np.concatenate([found.labels for found in detections])
    positives = np.concatenate([true.labels[~true.difficult] for true in objects])

    ranked = np.argsort(-scores, kind="stable")
    ranked = ranked[outcomes[ranked] != IGNORED]
    shares = np.full((len(similar), len(TYPES)), np.nan)
    for label, count in enumerate(np.bincount(positives, minlength=len(similar))):
        if len(best := ranked[labels[ranked] == label][:count]):
            shares[label] = np.bincount(types[best], minlength=len(TYPES)) / len(best)
    return shares


def _nearest(found: Detections, true: Objects, similar: np.ndarray) -> np.ndarray:
    """The type of each detection if it is not a hit. A duplicate is a localisation error."""
    types = np.full(len(found), 4)
    for detection, target, _ in close_pairs(found.boxes, true.boxes, NEAR):
        ours, theirs = found.labels[detection], true.labels[target]
        np.minimum.at(
            types, detection, np.select([ours == theirs, similar[ours, theirs]], [1, 2], 3)
        )
    return types
