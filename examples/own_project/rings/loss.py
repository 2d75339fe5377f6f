"""A loss is a module from a prediction and its target to named terms, which are added up."""

import torch
from torch import Tensor

from yolo_lightning.grid import Prediction
from yolo_lightning.losses.paper import PaperLoss


class BalancedLoss(PaperLoss):
    """The paper's, divided by a running mean of the objects in an image."""

    objects: Tensor

    def __init__(self, lambda_coord: float = 5.0, lambda_noobj: float = 0.5) -> None:
        super().__init__(lambda_coord, lambda_noobj)
        self.register_buffer("objects", torch.ones(()))  # checkpoints keep it

    def forward(self, prediction: Prediction, target: Tensor) -> dict[str, Tensor]:
        if self.training:
            self.objects = self.objects.lerp(target[..., 0].sum() / len(target), 0.1)
        terms = super().forward(prediction, target)
        return {name: term / self.objects for name, term in terms.items()}
