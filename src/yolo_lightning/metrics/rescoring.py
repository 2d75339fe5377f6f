"""Combining another detector with YOLO (section 4.3 of the paper, which gives no formula)."""

from dataclasses import replace

import numpy as np

from yolo_lightning.boxes import Detections
from yolo_lightning.metrics.overlaps import close_pairs

SAME_BOX = 0.5


def rescore(other: Detections, yolo: Detections, weight: float) -> Detections:
    """Raise each of `other`'s scores by the best score × IoU among YOLO's boxes that agree."""
    boost = np.zeros(len(other))
    for theirs, ours, overlap in close_pairs(other.boxes, yolo.boxes, SAME_BOX):
        agree = other.labels[theirs] == yolo.labels[ours]
        np.maximum.at(boost, theirs[agree], (overlap * yolo.scores[ours])[agree])
    return replace(other, scores=other.scores + weight * boost)
