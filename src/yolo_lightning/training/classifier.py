"""The paper's first stage (section 2.2): the trunk learns to classify."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from yolo_lightning.data.batch import Batch
from yolo_lightning.models.architecture import CLASSIFIER
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.means import Means


class ClassifierModule(BaseModule):
    """Takes `YoloModule`'s arguments, and uses the trunk of `model`. An image is one object."""

    monitor = "top1"
    monitor_title = "top-1"
    figures: tuple[str, ...] = "top1", "top5"

    def __init__(
        self,
        model: Any,
        classes: Sequence[str],
        image_size: int = 224,
        *,
        optimizer: Any = "sgd",
        schedule: Any = "cosine",
        gradient_clip_val: float | None = 2.0,
        init_from: str | os.PathLike[str] | None = None,
        trust_code: bool = False,
        **settings: Any,
    ) -> None:
        settings |= {"classes": classes, "image_size": image_size, "head": CLASSIFIER}
        super().__init__(
            model, settings, optimizer, schedule, gradient_clip_val, init_from, trust_code
        )
        self.encode, self.scored = _only_label, Means()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        terms = self._terms(batch)
        self.log_training(terms, batch, batch_idx)
        return terms["loss"] * batch.plan.weight

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        if len(batch):
            self.scored.add(self._terms(batch), len(batch))

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self._finish_scoring("val")

    def on_test_epoch_end(self) -> None:
        self._finish_scoring("test")

    def _terms(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.targets is not None
        features = batch.features if batch.images is None else self.network.features(batch.images)
        assert features is not None
        logits = self.network.head(features.to(self.network.scale.dtype)).float()
        hits = logits.topk(min(5, len(self.classes))).indices == batch.targets[:, None]
        return {
            "loss": nn.functional.cross_entropy(logits, batch.targets),
            "top1": hits[:, 0].float().mean(),
            "top5": hits.any(dim=1).float().mean(),
        }

    def _finish_scoring(self, split: str) -> None:
        means, images = self.scored.pop_counted()
        self.score = {name: means[name] for name in self.figures}
        self.score |= {"split": split, "images": images}
        self.log_scores(split, means)


def _only_label(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return labels[0]
