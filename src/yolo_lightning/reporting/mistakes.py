"""Pictures of where a detector and the labels disagree."""

import cv2
import numpy as np

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.operating_point import UNMATCHED, pair_up
from yolo_lightning.metrics.suspect_labels import Suspect
from yolo_lightning.reporting.drawing import captions_of, draw_boxes
from yolo_lightning.reporting.fonts import class_labels

RIGHT, WRONG, LABEL = (90, 230, 120), (255, 105, 105), (255, 220, 70)
DETECTION, OTHER_LABEL = (110, 190, 255), (235, 235, 235)
SIDE = 640  # of a close-up. A smaller image is enlarged to it, to make room for captions


def draw_against_truth(
    image: np.ndarray, found: Detections, true: Objects, min_iou: float
) -> np.ndarray:
    """Wrong detections in red, the objects that were missed in yellow, and right ones in green."""
    taken = pair_up(found, true, min_iou)
    right = np.append(true.labels, UNMATCHED)[taken] == found.labels
    missed = true[~true.difficult & ~np.isin(np.arange(len(true)), taken[right])]
    good, bad, names = found[right], found[~right], class_labels(found.classes)
    image, scale = _scaled(image, max(SIDE, *image.shape[:2]))
    return draw_boxes(
        image,
        np.vstack([bad.boxes, missed.boxes, good.boxes]) * scale,
        [*captions_of(bad), *(f"missed {names[n]}" for n in missed.labels), *captions_of(good)],
        [WRONG] * len(bad) + [LABEL] * len(missed) + [RIGHT] * len(good),
    )


def draw_suspect(
    image: np.ndarray, suspect: Suspect, found: Detections, true: Objects
) -> np.ndarray:
    """A close-up: the label in yellow, the detection in blue, and the other labels in white."""
    is_label = np.arange(len(true)) == suspect.label
    label, others = true[is_label], true[~is_label]
    detection = found[np.arange(len(found)) == suspect.detection]
    shown, size = np.vstack([label.boxes, detection.boxes]), np.array(image.shape[1::-1])

    low, high = shown[:, :2].min(axis=0), shown[:, 2:].max(axis=0)
    extent = np.minimum(max(2 * (high - low).max(), 128), size).astype(int)
    corner = ((low + high - extent) / 2).clip(0, size - extent).astype(int)
    (left, top), (right, bottom) = corner, corner + extent
    image, scale = _scaled(image[top:bottom, left:right], SIDE)
    shown, rest = ((each - np.tile(corner, 2)) * scale for each in (shown, others.boxes))

    # By themselves first, so that they take no room from the captions that matter.
    image = draw_boxes(image, rest, [""] * len(rest), [OTHER_LABEL] * len(rest))
    names = class_labels(found.classes)
    captions = [*(f"label: {names[n]}" for n in label.labels), *captions_of(detection)]
    return draw_boxes(image, shown, captions, [LABEL] * len(label) + [DETECTION] * len(detection))


def _scaled(image: np.ndarray, longer_side: int) -> tuple[np.ndarray, float]:
    scale = longer_side / max(image.shape[:2])
    width, height = (max(1, round(side * scale)) for side in image.shape[1::-1])
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method), scale
