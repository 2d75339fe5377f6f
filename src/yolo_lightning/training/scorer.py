"""The score of a validation or test, gathered from every process."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.operating_point import best_f1
from yolo_lightning.metrics.scoring import Score, Scoring, ap_by_name
from yolo_lightning.metrics.voc import VocMeanAveragePrecision
from yolo_lightning.training.means import from_all_processes


class Scorer(nn.Module):
    def __init__(self, classes: Sequence[str], scoring: Scoring) -> None:
        super().__init__()
        self.classes, self.scoring = classes, scoring
        protocol = "voc12" if scoring.protocol == "coco" else scoring.protocol
        self.voc = VocMeanAveragePrecision(len(classes), protocol, scoring.iou)
        self.for_coco: list[tuple[int, Detections, Objects]] = []
        self.images = 0  # of this process

    def add(self, found: list[Detections], objects: Sequence[Objects], places: list[int]) -> None:
        self.voc.update(found, objects, places)
        if self.scoring.protocol == "coco":
            self.for_coco += zip(places, found, objects, strict=True)
        self.images += len(found)

    def finish(self, split: str) -> tuple[dict[str, Any], float | None]:
        """The score, and the threshold with the best F1. All processes must ask."""
        result, extra = self.voc.compute(), {}
        with self.voc.sync_context():
            point = best_f1(self.voc.rankings())
        ap = result["ap"].numpy().reshape(-1)
        if self.scoring.protocol == "coco":
            from yolo_lightning.metrics.coco import coco_ap

            rows = [row for share in from_all_processes(self.for_coco) for row in share]
            _, found, objects = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
            ap, extra["coco"] = coco_ap(found, objects, len(self.classes))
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
        return score.model_dump() | extra, point.min_score if point.f1 else None
