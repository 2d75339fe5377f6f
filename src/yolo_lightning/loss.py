"""The paper's loss (equation 3). `grid.py` has the legend of dimensions."""

import torch
from pydantic import NonNegativeFloat, validate_call
from torch import Tensor, nn

from yolo_lightning.boxes import corners, iou
from yolo_lightning.grid import Prediction


class PaperLoss(nn.Module):
    """Five sums of squared errors, as named terms that add up to the loss.

    Each is halved and averaged over the images, which gives Darknet's gradient: the paper's
    learning rates belong to that scale. Masks stand in for indexing, so that no shape depends on
    the data and the host never waits for the device.
    """

    @validate_call
    def __init__(
        self, lambda_coord: NonNegativeFloat = 5.0, lambda_noobj: NonNegativeFloat = 0.5
    ) -> None:
        super().__init__()
        self.lambda_coord = lambda_coord
        self.lambda_noobj = lambda_noobj

    def forward(self, prediction: Prediction, target: Tensor) -> dict[str, Tensor]:
        has_object, labels = target[..., 0], target[..., 5]  # (N, S, S)
        offsets, sizes = target[..., None, 1:3], target[..., None, 3:5]  # (N, S, S, 1, 2)

        best, overlap = _best_boxes(prediction, offsets, sizes)
        responsible = has_object.unsqueeze(-1) * _one_hot(best, overlap)  # (N, S, S, B)
        classes = _one_hot(labels, prediction.classes)

        centre = responsible * (prediction.offsets - offsets).square().sum(-1)
        size = responsible * (prediction.root_sizes - sizes.sqrt()).square().sum(-1)
        obj = responsible * (prediction.confidences - overlap).square()
        noobj = (1 - responsible) * prediction.confidences.square()
        category = has_object * (prediction.classes - classes).square().sum(-1)

        scale = 0.5 / len(target)
        return {
            "centre": scale * self.lambda_coord * centre.sum(),
            "size": scale * self.lambda_coord * size.sum(),
            "object": scale * obj.sum(),
            "no_object": scale * self.lambda_noobj * noobj.sum(),
            "class": scale * category.sum(),
        }


@torch.no_grad()
def _best_boxes(prediction: Prediction, offsets: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Which of a cell's boxes fits its object best (N, S, S), and every box's IoU (N, S, S, B)."""
    grid_size = offsets.shape[1]
    # Centres go from cells to fractions of the image, the unit of the sizes.
    ours = prediction.offsets / grid_size, prediction.root_sizes.square()
    true = offsets / grid_size, sizes
    overlap = iou(corners(*ours), corners(*true))
    distance = (torch.cat(ours, -1) - torch.cat(true, -1)).square().sum(-1)
    return torch.where(overlap.amax(-1) > 0, overlap.argmax(-1), distance.argmin(-1)), overlap


def _one_hot(index: Tensor, like: Tensor) -> Tensor:
    # torch's one_hot reads the indices on the host to check their range.
    return (index.unsqueeze(-1) == torch.arange(like.shape[-1], device=like.device)).to(like.dtype)
