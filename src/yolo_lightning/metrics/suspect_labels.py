"""The labels that a detector gives most reason to doubt, and those that seem to be missing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.error_types import NEAR
from yolo_lightning.metrics.overlaps import best_overlaps, close_pairs

KINDS = MISSING, WRONG_CLASS, WRONG_BOX, NOTHING_THERE = (
    *("missing label", "wrong class", "wrong box", "nothing there"),
)
MAX_DISPUTES = 1000  # the best detections of an image, which are compared with each other
USUALLY = 0.8  # of a class's objects must draw a detection before one that draws none is odd


class Suspect(NamedTuple):
    kind: str
    suspicion: float  # on the scale of the detector's scores
    image: int
    label: int | None  # an index into the image's objects
    detection: int | None  # an index into the image's detections


def suspect_labels(
    detections: Sequence[Detections],
    objects: Sequence[Objects],
    scored: np.ndarray,
    min_score: float,
    min_iou: float,
) -> list[Suspect]:
    """The most suspicious first. Only labels of the `scored` classes are doubted."""
    suspects: list[Suspect] = []
    seen: list[tuple[int, int, int, bool]] = []  # image, object, class, and whether it drew a box
    for image, (found, true) in enumerate(zip(detections, objects, strict=True)):
        doubted = np.isin(true.labels, scored) & ~true.difficult
        disputes = list(_disputes(image, found, true, doubted, min_score, min_iou))
        suspects += disputes
        near = best_overlaps(true.boxes, found.boxes, min(NEAR, min_iou))[1] > 0
        seen += [(image, n, true.labels[n], near[n]) for n in np.flatnonzero(doubted).tolist()]

    images, indices, labels, noticed = np.array(seen, int).reshape(-1, 4).T
    shares = (np.bincount(labels, noticed) / np.maximum(np.bincount(labels), 1))[labels]
    # Silence is weak evidence: it counts for less than a detection at the threshold.
    suspects += [
        Suspect(NOTHING_THERE, float(min_score * shares[n]), int(images[n]), int(indices[n]), None)
        for n in np.flatnonzero((noticed == 0) & (shares >= USUALLY))
    ]
    return sorted(suspects, key=lambda each: -each.suspicion)


def _disputes(
    image: int,
    found: Detections,
    true: Objects,
    doubted: np.ndarray,
    min_score: float,
    min_iou: float,
) -> Iterator[Suspect]:
    """Of the detections above `min_score` that no label agrees with, the best in each place."""
    support, agreed = np.full(len(true), -np.inf), np.zeros(len(found), bool)
    for detection, target, _ in close_pairs(found.boxes, true.boxes, min_iou):
        same = found.labels[detection] == true.labels[target]
        np.maximum.at(support, target[same], found.scores[detection[same]])
        agreed[detection[same]] = True
    unexplained = np.flatnonzero(~agreed & (found.scores.astype(float) > min_score))
    if not len(unexplained):
        return
    unexplained = unexplained[np.argsort(-found.scores[unexplained], kind="stable")[:MAX_DISPUTES]]
    rest = found[unexplained]
    on, _ = best_overlaps(rest.boxes, true.boxes, min_iou)
    beside, overlap = best_overlaps(rest.boxes, true.boxes, NEAR, (rest.labels, true.labels))
    kept = _best_in_each_place(rest) & ~_in_a_crowd(rest, true)

    named: set[int] = set()
    for n in np.flatnonzero(kept):
        score, label = float(rest.scores[n]), int(on[n] if on[n] >= 0 else beside[n])
        if label >= 0 and not doubted[label]:
            continue
        if on[n] >= 0:
            kind, suspicion = WRONG_CLASS, score - max(float(support[label]), 0)
            if support[label] >= score:
                continue
        elif label >= 0 and support[label] <= min_score:
            kind, suspicion = WRONG_BOX, score * (1 - float(overlap[n]) / 2)
        else:  # beside a label that another detection confirms, this may be its neighbour
            kind, suspicion = MISSING, score * (1 - float(overlap[n]))
        if kind == MISSING:
            yield Suspect(kind, suspicion, image, None, int(unexplained[n]))
        elif label not in named:
            named.add(label)
            yield Suspect(kind, suspicion, image, label, int(unexplained[n]))


def _best_in_each_place(found: Detections) -> np.ndarray:
    """Of detections by falling score. A detector may offer several classes for one box."""
    kept = np.ones(len(found), bool)
    for first, second, _ in close_pairs(found.boxes, found.boxes, 0.5):
        kept[first[second < first]] = False
    return kept


def _in_a_crowd(found: Detections, true: Objects) -> np.ndarray:
    """Whether each centre is in a COCO crowd of its class, whose members have no labels."""
    inside, centres = np.zeros(len(found), bool), (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
    for n in np.flatnonzero(true.crowd) if true.crowd is not None else ():
        within = (true.boxes[n, :2] <= centres) & (centres <= true.boxes[n, 2:])
        inside |= within.all(axis=1) & (found.labels == true.labels[n])
    return inside
