"""A loss for bounded outputs: GIoU for boxes, and cross-entropies. `grid.py` has the legend."""

import torch
from pydantic import NonNegativeFloat, validate_call
from torch import Tensor, nn

from yolo_lightning.boxes import corners, generalised_iou
from yolo_lightning.grid import Prediction
from yolo_lightning.losses.paper import one_hot, responsible_boxes

_TINY = 1e-7


class IouLoss(nn.Module):
    """Responsibility and the confidence target are the paper's. Terms are sums over an image."""

    needs_bounded_outputs = True

    @validate_call
    def __init__(
        self, lambda_coord: NonNegativeFloat = 4.0, lambda_noobj: NonNegativeFloat = 1.0
    ) -> None:
        super().__init__()
        self.lambda_coord = lambda_coord
        self.lambda_noobj = lambda_noobj

    def forward(self, prediction: Prediction, target: Tensor) -> dict[str, Tensor]:
        has_object, labels, grid_size = target[..., 0], target[..., 5], target.shape[1]
        responsible, overlap = responsible_boxes(prediction, target)
        ours = corners(prediction.offsets / grid_size, prediction.root_sizes.square())
        true = corners(target[..., None, 1:3] / grid_size, target[..., None, 3:5])
        log_yes, log_no = _log(prediction.confidences), _log(1 - prediction.confidences)

        box = responsible * (1 - generalised_iou(ours, true))
        obj = responsible * -(overlap * log_yes + (1 - overlap) * log_no)
        noobj = (1 - responsible) * -log_no
        true_class = (one_hot(labels, prediction.classes) * prediction.classes).sum(-1)
        return {
            "box": self.lambda_coord * box.sum() / len(target),
            "object": obj.sum() / len(target),
            "no_object": self.lambda_noobj * noobj.sum() / len(target),
            "class": (has_object * -_log(true_class)).sum() / len(target),
        }


def _log(probability: Tensor) -> Tensor:
    return torch.log(probability + _TINY)
