"""Choosing a model's NMS overlap, in one pass over validation data."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.models.provenance import NMS_IOU
from yolo_lightning.training.module import YoloModule

OVERLAPS = NMS_IOU, 0.4, 0.6, 0.3, 0.7, 0.2
MIN_GAIN = 0.005  # over the paper's overlap; less is chance


class NmsSearch(Callback):
    """Scores a test that runs without NMS with each overlap, and gives the module the best.

    F1 counts beside AP50 and AP, which hardly see the stacked boxes that spoil a count.
    """

    def __init__(self) -> None:
        self.found: list[Detections] = []
        self.objects: list[Objects] = []
        self.places: list[int] = []

    def on_test_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *_: Any
    ) -> None:
        self.found += outputs["detections"]
        self.objects += batch.objects
        self.places += batch.plan.indices

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, YoloModule)
        merits, module.scorer.with_coco = {}, True
        for iou in OVERLAPS:
            self._score(module, iou)
            ap50, ap = (module.score["coco"][key] or 0 for key in ("ap50", "ap"))
            merits[iou] = (ap50 + ap + module.best_f1.f1) / 3 + MIN_GAIN * (iou == NMS_IOU)
        module.nms_iou = max(merits, key=merits.__getitem__)
        self._score(module, module.nms_iou)

    def _score(self, module: YoloModule, iou: float) -> None:
        found = [module.search.suppress(each, iou, module.scoring.min_score) for each in self.found]
        module.scorer.add(found, self.objects, self.places)
        module.score, module.best_f1 = module.scorer.finish("val")
