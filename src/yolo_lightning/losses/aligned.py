"""The dense head's loss. `dense_grid.py` has the legend; P is H·W, and K the cells of an object.

The paper makes the best of a cell's boxes responsible for an object. Here the best of all cells
inside it are (Feng et al., "TOOD: Task-aligned One-stage Object Detection", 2021).
"""

import torch
from pydantic import NonNegativeFloat, PositiveInt, validate_call
from torch import Tensor, nn

from yolo_lightning.boxes import generalised_iou, iou
from yolo_lightning.dense_grid import (
    BINS,
    CELL,
    DensePrediction,
    bin_lengths,
    cell_centres,
    to_boxes,
)

MAX_PAIRS = 2**22  # of an object and a cell, compared at once


class AlignedLoss(nn.Module):
    """Terms are divided by the weight of all responsible cells. No shape depends on the values."""

    @validate_call
    def __init__(
        self,
        lambda_coord: NonNegativeFloat = 4.0,
        lambda_edge: NonNegativeFloat = 0.7,
        lambda_noobj: NonNegativeFloat = 1.0,
        cells: PositiveInt = 10,
    ) -> None:
        super().__init__()
        self.lambda_coord, self.lambda_edge = lambda_coord, lambda_edge
        self.lambda_noobj, self.cells = lambda_noobj, cells

    def forward(self, prediction: DensePrediction, target: Tensor) -> dict[str, Tensor]:
        cells, weights = responsible_cells(prediction, target, self.cells)  # (N, M, K)
        true, labels = target[:, :, None, 1:5], target[:, :, None, 5].long()
        images = torch.arange(len(target), device=target.device)[:, None, None]
        edges = prediction.edges.flatten(1, 2)[images, cells]  # (N, M, K, 4, BINS)
        centres = cell_centres(prediction)[cells]

        box = 1 - generalised_iou(to_boxes(edges, centres), true)
        distances = torch.cat([centres - true[..., :2], true[..., 2:] - centres], dim=-1)
        edge = -(_two_hot(distances) * edges.log_softmax(-1)).sum(-1).mean(-1)

        logits = prediction.classes.flatten(1)
        places = (cells * prediction.classes.shape[-1] + labels).flatten(1)
        wanted = torch.zeros_like(logits).scatter_reduce(1, places, weights.flatten(1), "amax")
        score = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")

        total = weights.sum().clamp(min=1)
        return {
            "box": self.lambda_coord * (weights * box).sum() / total,
            "edge": self.lambda_edge * (weights * edge).sum() / total,
            "object": (score * (wanted > 0)).sum() / total,
            "no_object": self.lambda_noobj * (score * (wanted == 0)).sum() / total,
        }


@torch.no_grad()
def responsible_cells(
    prediction: DensePrediction, target: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Each object's best cells (N, M, K), and their weights. The best one's is its box's IoU."""
    centres = cell_centres(prediction)
    boxes = to_boxes(prediction.edges.flatten(1, 2), centres)[:, None]  # (N, 1, P, 4)
    logits = prediction.classes.flatten(1, 2).transpose(1, 2)  # (N, C, P)
    images = torch.arange(len(target), device=target.device)[:, None]
    parts = []
    for some in target.split(max(1, MAX_PAIRS // (len(target) * len(centres))), dim=1):
        true = some[:, :, None, 1:5]
        # An object between the cells' centres still gets the nearest ones.
        reach = ((true[..., 2:] - true[..., :2]) / 2).clamp(min=0.75 * CELL)
        inside = ((centres - (true[..., :2] + true[..., 2:]) / 2).abs() < reach).all(-1)
        overlap = iou(boxes, true).clamp(min=1e-3) * inside * some[..., :1]
        scores = logits[images, some[..., 5].long()].sigmoid()
        merit, cells = (scores.sqrt() * overlap**6).topk(min(count, len(centres)))
        parts.append((cells, merit, overlap.gather(2, cells)))
    cells, merit, overlap = (torch.cat(each, dim=1) for each in zip(*parts, strict=True))

    # A cell that several objects want goes to the one that its box fits best.
    flat = cells.flatten(1)
    best = torch.zeros_like(logits[:, 0]).scatter_reduce(1, flat, overlap.flatten(1), "amax")
    won = overlap == best.gather(1, flat).view_as(cells)
    merit, overlap = merit * won, overlap * won
    share = merit / merit.amax(2, keepdim=True).clamp(min=1e-30)
    return cells, share * overlap.amax(2, keepdim=True)


def _two_hot(distances: Tensor) -> Tensor:
    """The distribution (..., BINS) over two neighbouring lengths that has each distance as mean."""
    lengths = bin_lengths(distances.device)
    place = ((distances[..., None] - lengths[:-1]) / lengths.diff()).clamp(0, 1).sum(-1)
    return (1 - (place[..., None] - torch.arange(BINS, device=place.device)).abs()).relu()
