"""COCO's protocol, through faster-coco-eval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from yolo_lightning.boxes import Detections, Objects

_SUMMARY = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)


def coco_ap(
    detections: Sequence[Detections], objects: Sequence[Objects], num_classes: int
) -> tuple[np.ndarray, dict[str, float | None]]:
    """Each class's AP (NaN without objects), and COCO's twelve summary figures."""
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

    sets = (_data_set(entries, len(objects), num_classes) for entries in (truth, found))
    evaluation = COCOeval_faster(*sets, "bbox", print_function=lambda *_: None)
    evaluation.run()
    # (IoU, recall, class, size, cap): all sizes, 100 detections an image. -1 stands for no objects.
    ap = evaluation.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
    summary = zip(_SUMMARY, evaluation.stats, strict=False)
    return np.where(ap < 0, np.nan, ap), {k: None if v < 0 else float(v) for k, v in summary}


def _entries(image: int, things: Detections | Objects) -> list[dict[str, Any]]:
    boxes = np.hstack([things.boxes[:, :2], things.boxes[:, 2:] - things.boxes[:, :2]]).tolist()
    return [
        {"image_id": image, "category_id": label, "bbox": box, "area": box[2] * box[3]}
        for label, box in zip(things.labels.tolist(), boxes, strict=True)
    ]


def _data_set(entries: list[dict[str, Any]], images: int, num_classes: int) -> COCO:
    return COCO(
        {
            "images": [{"id": index} for index in range(images)],
            "categories": [{"id": label} for label in range(num_classes)],
            "annotations": [each | {"id": number} for number, each in enumerate(entries, start=1)],
        }
    )
