"""COCO's protocol, through faster-coco-eval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from yolo_lightning.boxes import Detections, Objects

MAX_DETECTIONS = 100  # of a class in an image: COCO never looks at the rest
_SUMMARY = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)


def coco_ap(
    detections: Sequence[Detections], objects: Sequence[Objects], num_classes: int
) -> tuple[np.ndarray, dict[str, float | None]]:
    """Each class's AP (NaN without objects), and COCO's twelve summary figures."""
    figures = coco_figures(detections, objects, num_classes)
    return figures[:, 0], summary(figures)


def summary(figures: np.ndarray) -> dict[str, float | None]:
    """Each figure's mean over the classes (rows) that have it."""
    return {
        name: None if np.isnan(column).all() else float(np.nanmean(column))
        for name, column in zip(_SUMMARY, figures.T, strict=True)
    }


def coco_figures(
    detections: Sequence[Detections], objects: Sequence[Objects], num_classes: int
) -> np.ndarray:
    """(C, 12): each class's figures, beginning with AP. NaN where it has no such objects."""
    # A class at a time bounds the memory.
    present: list[list[int]] = [[] for _ in range(num_classes)]
    for image, (guess, true) in enumerate(zip(detections, objects, strict=True)):
        for label in np.union1d(guess.labels, true.labels):
            present[label].append(image)
    figures = np.full((num_classes, len(_SUMMARY)), -1.0)  # -1 stands for no objects
    for label, images in enumerate(present):
        truth = [objects[n][objects[n].labels == label] for n in images]
        if any(map(len, truth)):
            figures[label] = _figures([_best(detections[n], label) for n in images], truth)
    return np.where(figures < 0, np.nan, figures)


def _best(found: Detections, label: int) -> Detections:
    found = found[found.labels == label]
    return found[np.argsort(-found.scores, kind="stable")[:MAX_DETECTIONS]]


def _figures(detections: Sequence[Detections], objects: Sequence[Objects]) -> np.ndarray:
    """The summary figures of one class."""
    found, truth = [], []
    for image, (guess, true) in enumerate(zip(detections, objects, strict=True)):
        for entry, score in zip(_entries(image, guess), guess.scores.tolist(), strict=True):
            found.append(entry | {"score": score})
        for index, entry in enumerate(_entries(image, true)):
            crowd = true.crowd is not None and true.crowd[index]
            if true.areas is not None and not np.isnan(true.areas[index]):
                entry["area"] = float(true.areas[index])
            if true.difficult[index] and not crowd:
                entry["area"] = -1.0  # outside every range of sizes, which is how COCO ignores
            truth.append(entry | {"iscrowd": int(crowd)})

    sets = (_data_set(entries, len(objects)) for entries in (truth, found))
    evaluation = COCOeval_faster(*sets, "bbox", print_function=lambda *_: None)
    evaluation.run()
    return np.array(evaluation.stats[: len(_SUMMARY)])


def _entries(image: int, things: Detections | Objects) -> list[dict[str, Any]]:
    boxes = np.hstack([things.boxes[:, :2], things.boxes[:, 2:] - things.boxes[:, :2]]).tolist()
    return [
        {"image_id": image, "category_id": 0, "bbox": box, "area": box[2] * box[3]} for box in boxes
    ]


def _data_set(entries: list[dict[str, Any]], images: int) -> COCO:
    return COCO(
        {
            "images": [{"id": index} for index in range(images)],
            "categories": [{"id": 0}],
            "annotations": [each | {"id": number} for number, each in enumerate(entries, start=1)],
        }
    )
