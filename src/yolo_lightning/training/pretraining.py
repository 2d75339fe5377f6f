"""The paper's first stage (section 2.2): the trunk learns to classify."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from yolo_lightning.data.batches import Batch, Encode
from yolo_lightning.data.samples import DataSet
from yolo_lightning.models.architecture import CLASSIFIER, Architecture
from yolo_lightning.models.network import Yolo
from yolo_lightning.training.learner import Learner, Optimisation
from yolo_lightning.training.means import Means
from yolo_lightning.training.recipe import Recipe, Say


@dataclass(frozen=True)
class Pretraining(Recipe):
    def architecture_settings(self, data: DataSet, say: Say) -> dict[str, Any]:
        return super().architecture_settings(data, say) | {"head": CLASSIFIER}

    def encoder(self, architecture: Architecture) -> Encode:
        return _only_label

    def learner(self, network: Yolo, optimisation: Optimisation) -> Learner:
        return ClassifierModule(network, optimisation)


def _only_label(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return labels[0]


class ClassifierModule(Learner):
    headline = "top1"
    headline_title = "top-1"

    def __init__(self, network: Yolo, optimisation: Optimisation) -> None:
        super().__init__(network, optimisation)
        self.scored = Means()

    def training_terms(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.network.head(self.features(batch)).float()
        hits = logits.topk(min(5, len(self.classes))).indices == batch.targets[:, None]
        return {
            "loss": nn.functional.cross_entropy(logits, batch.targets),
            "top1": hits[:, 0].float().mean(),
            "top5": hits.any(dim=1).float().mean(),
        }

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        if len(batch):
            self.scored.add(self.training_terms(batch), len(batch))

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self.record_epoch("val", self._finish_scoring("val"))

    def on_test_epoch_end(self) -> None:
        self._finish_scoring(self.loaders.test_split)

    def _finish_scoring(self, split: str) -> dict[str, float]:
        means, images = self.scored.pop_counted()
        self.score = {"top1": means["top1"], "top5": means["top5"]}
        self.score |= {"split": split, "images": images}
        return means
