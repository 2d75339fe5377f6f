"""The detector's LightningModule: one for every network and loss."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from yolo_lightning.boxes import Detections
from yolo_lightning.data.batches import Batch
from yolo_lightning.grid import Prediction, decode, select
from yolo_lightning.metrics.scoring import Score, Scoring, ap_by_name
from yolo_lightning.metrics.voc import VocMeanAveragePrecision
from yolo_lightning.models.network import Yolo
from yolo_lightning.training.learner import Learner, Optimisation
from yolo_lightning.training.means import Means


class YoloModule(Learner):
    headline = "map"

    def __init__(
        self, network: Yolo, optimisation: Optimisation, loss: nn.Module, scoring: Scoring
    ) -> None:
        super().__init__(network, optimisation)
        self.loss, self.scoring = loss, scoring
        self.headline_title = f"mAP ({scoring.protocol})"
        self.metric = VocMeanAveragePrecision(len(self.classes), scoring.protocol, scoring.iou)
        self.val_terms = Means()

    def forward(self, images: Tensor) -> Prediction:
        return self.network(images)

    def training_terms(self, batch: Batch) -> dict[str, Tensor]:
        return self._loss_terms(self.network.predict(self.features(batch)), batch)

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        return {"detections": self._score_batch(batch, "val")}

    def on_validation_epoch_end(self) -> None:
        self.score = self._finish_scoring("val")
        ap = {f"ap/{name}": value for name, value in self.score["ap"].items() if value is not None}
        self.record_epoch("val", self.val_terms.pop() | {"map": self.score["map"]} | ap)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._score_batch(batch, self.loaders.test_split)

    def on_test_epoch_end(self) -> None:
        self.score = self._finish_scoring(self.loaders.test_split)

    def _loss_terms(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, enabled=False):
            terms = self.loss(prediction, batch.targets)
            return {"loss": torch.stack(list(terms.values())).sum(), **terms}

    def _score_batch(self, batch: Batch, split: str) -> list[Detections]:
        samples = [self.loaders.data.splits[split][index] for index in batch.order.indices]
        found = []
        if samples:
            fp32 = self.loaders.scored_in_fp32(split)
            with torch.autocast(self.device.type, enabled=False) if fp32 else nullcontext():
                prediction = self.network.predict(self.features(batch))
            if split == "val":
                self.val_terms.add(self._loss_terms(prediction, batch), len(batch))
            boxes, scores = (tensor.cpu().numpy() for tensor in decode(prediction))
            keep = self.classes, self.scoring.min_score, self.scoring.nms_iou
            found = [
                select(boxes[i], scores[i], each.size, *keep) for i, each in enumerate(samples)
            ]
        self.metric.update(found, [sample.objects for sample in samples], batch.order.indices)
        return found

    def _finish_scoring(self, split: str) -> dict[str, Any]:
        result = self.metric.compute()
        self.metric.reset()
        return Score(
            map=result["map"].nan_to_num().item(),
            protocol=self.scoring.protocol,
            iou=self.scoring.iou,
            split=split,
            images=int(result["images"]),
            ap=ap_by_name(self.classes, result["ap"]),
        ).model_dump()
