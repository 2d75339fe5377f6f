"""Choosing a model's NMS overlap, in one pass over validation data."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from yolo_lightning.grid import suppress
from yolo_lightning.models.provenance import NMS_IOU
from yolo_lightning.training.module import YoloModule
from yolo_lightning.training.scorer import Scorer

OVERLAPS = NMS_IOU, 0.4, 0.6, 0.3, 0.7, 0.2
MIN_GAIN = 0.005  # over the paper's overlap; less is chance


class NmsSearch(Callback):
    """Scores a test that runs without NMS with each overlap, and keeps the best.

    F1 counts as much as mAP, which hardly sees the stacked boxes that spoil a count.
    """

    def __init__(self, module: YoloModule) -> None:
        self.scorers = {iou: Scorer(module.classes, module.scoring) for iou in OVERLAPS}
        self.best = NMS_IOU

    def on_test_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *_: Any
    ) -> None:
        for iou, scorer in self.scorers.items():
            found = [suppress(each, iou) for each in outputs["detections"]]
            scorer.to(module.device).add(found, batch.objects, batch.plan.indices)

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        merits = {}
        for iou, scorer in self.scorers.items():
            score, point = scorer.finish("val")
            merits[iou] = (score["map"] + point.f1) / 2 + MIN_GAIN * (iou == NMS_IOU)
        self.best = max(merits, key=merits.__getitem__)
