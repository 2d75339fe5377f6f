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

        responsible, overlap = responsible_boxes(prediction, target)  # (N, S, S, B)
        classes = one_hot(labels, prediction.classes)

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
def responsible_boxes(prediction: Prediction, target: Tensor) -> tuple[Tensor, Tensor]:
    """1 for the box that fits its cell's object best and else 0, and every box's IoU."""
    grid_size = target.shape[1]
    # Centres go from cells to fractions of the image, the unit of the sizes.
    ours = prediction.offsets / grid_size, prediction.root_sizes.square()
    true = target[..., None, 1:3] / grid_size, target[..., None, 3:5]
    overlap = iou(corners(*ours), corners(*true))
    distance = (torch.cat(ours, -1) - torch.cat(true, -1)).square().sum(-1)
    best = torch.where(overlap.amax(-1) > 0, overlap.argmax(-1), distance.argmin(-1))
    return target[..., :1] * one_hot(best, overlap), overlap


def one_hot(index: Tensor, like: Tensor) -> Tensor:
    # torch's one_hot reads the indices on the host to check their range.
    return (index.unsqueeze(-1) == torch.arange(like.shape[-1], device=like.device)).to(like.dtype)
