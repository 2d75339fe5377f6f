"""Combining another detector with YOLO (section 4.3 of the paper, which gives no formula)."""

from dataclasses import replace

import numpy as np

from yolo_lightning.boxes import Detections, pairwise_iou

SAME_BOX = 0.5


def rescore(other: Detections, yolo: Detections, weight: float) -> Detections:
    """Raise each of `other`'s scores by the best score × IoU among YOLO's boxes that agree."""
    overlap = pairwise_iou(other.boxes, yolo.boxes)
    agree = (other.labels[:, None] == yolo.labels) & (overlap >= SAME_BOX)
    boost = np.where(agree, overlap * yolo.scores, 0).max(axis=1, initial=0)
    return replace(other, scores=other.scores + weight * boost)
