"""Pretraining without labels: the trunk learns to give a pretrained model's features."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, cosine_similarity, layer_norm

from yolo_lightning.data.batch import Batch
from yolo_lightning.errors import UserError
from yolo_lightning.models.architecture import CLASSIFIER, Architecture
from yolo_lightning.models.network import Yolo
from yolo_lightning.system.hardware import best_layout
from yolo_lightning.training.classifier import ClassifierModule


class DistillationModule(ClassifierModule):
    """A classifier whose classes are the teacher's channels, predicted at every position.

    `teacher` is a timm model's name. It sees the same augmented image as the trunk.
    """

    monitor = monitor_title = "similarity"
    figures = ("similarity",)
    teacher: Yolo

    def __init__(
        self,
        model: Any,
        classes: Sequence[str],
        image_size: int = 224,
        *,
        teacher: str,
        **arguments: Any,
    ) -> None:
        trunk, classes = {"name": "timm", "model": teacher}, tuple(classes)
        own = Architecture(trunk=trunk, head=CLASSIFIER, classes=classes, image_size=image_size)
        try:
            network = Yolo(own, pretrained=True).eval().requires_grad_(False)
        except UserError as error:
            reason = str(error).removeprefix("model.trunk.model: ").splitlines()[0]
            raise UserError(f"teacher: {reason}") from error
        channels = [str(each) for each in range(network.feature_shape[0])]
        super().__init__(model, channels, image_size, **arguments)
        self.classes = classes
        vars(self)["teacher"] = network  # not a submodule, which would be saved and trained

    def setup(self, stage: str) -> None:
        super().setup(stage)
        device = self.trainer.strategy.root_device
        self.teacher.to(device).to(memory_format=best_layout(device))

    def _terms(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.images is not None
        features = self.network.features(batch.images)
        found = self.network.head.output(features.permute(0, 2, 3, 1)).float()  # (N, h, w, C)
        with torch.no_grad():
            wanted = adaptive_avg_pool2d(self.teacher.features(batch.images), features.shape[2:])
            wanted = layer_norm(wanted.float().permute(0, 2, 3, 1), found.shape[-1:])
        # This scale gives gradients as large as a classifier's, so the same rates suit it.
        loss = 0.5 * found.shape[-1] ** 0.5 * (found - wanted).square().mean()
        return {"loss": loss, "similarity": cosine_similarity(found.detach(), wanted, -1).mean()}
