"""The score of a validation or test, gathered from every process."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.operating_point import OperatingPoint, best_f1
from yolo_lightning.metrics.scoring import Score, Scoring, ap_by_name
from yolo_lightning.metrics.voc import VocMeanAveragePrecision
from yolo_lightning.models.provenance import NMS_IOU
from yolo_lightning.training.means import from_all_processes

USEFUL_F1 = 0.2  # below it, the best threshold is a matter of chance


class Scorer(nn.Module):
    def __init__(self, classes: Sequence[str], scoring: Scoring) -> None:
        super().__init__()
        self.classes, self.scoring = classes, scoring
        protocol = "voc12" if scoring.protocol == "coco" else scoring.protocol
        self.voc = VocMeanAveragePrecision(len(classes), protocol, scoring.iou)
        self.with_coco = scoring.protocol == "coco"  # its figures can also stand beside VOC's
        self.for_coco: list[tuple[int, Detections, Objects]] = []
        self.images = 0  # of this process

    def add(self, found: list[Detections], objects: Sequence[Objects], places: list[int]) -> None:
        self.voc.update(found, objects, places)
        if self.with_coco:
            self.for_coco += zip(places, found, objects, strict=True)
        self.images += len(found)

    def finish(self, split: str) -> tuple[dict[str, Any], OperatingPoint]:
        """The score, and the operating point with the best F1. All processes must ask."""
        result, extra = self.voc.compute(), {}
        with self.voc.sync_context():
            point = best_f1(self.voc.rankings())
        ap = result["ap"].numpy().reshape(-1)
        if self.with_coco:
            from yolo_lightning.metrics.coco import coco_ap

            rows = [row for share in from_all_processes(self.for_coco) for row in share]
            _, found, objects = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
            by_coco, extra["coco"] = coco_ap(found, objects, len(self.classes))
            ap = by_coco if self.scoring.protocol == "coco" else ap
        self.voc.reset()
        self.for_coco, self.images = [], 0
        score = Score(
            map=0.0 if np.isnan(ap).all() else np.nanmean(ap),
            protocol=self.scoring.protocol,
            iou=self.scoring.iou,
            split=split,
            images=int(result["images"]),
            ap=ap_by_name(self.classes, ap),
        )
        return score.model_dump() | extra, point


def thresholds(point: OperatingPoint | None, nms_iou: float | None) -> dict[str, Any]:
    """What a model stores of a validation. It is never shipped without NMS."""
    min_score = point.min_score if point and point.f1 >= USEFUL_F1 and nms_iou is not None else None
    return {"min_score": min_score, "nms_iou": NMS_IOU if nms_iou is None else nms_iou}
