"""Not in the paper: a fine grid of any shape, whose cells each predict one box by its edges.

N images, H×W cells of `CELL` pixels, C classes, M objects.

    output  (N, H, W, 4·BINS + C)  logits: of the distances to the box's edges, and of the classes
    target  (N, M, 6)              weight (0 for padding), box in pixels and class index

A distance is the mean of a distribution over `BINS` lengths (Li et al., "Generalized Focal Loss",
2020). There is no confidence: a class's score learns how well the box fits.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from yolo_lightning.boxes import Detections, pairwise_iou

CELL = 8
BINS = 16
VOTER_IOU = 0.6
VOTER_SHARE = 0.3  # of the score of the box that it votes on
MIN_VOTER_SCORE = 0.001
VOTED_AT_ONCE = 64


class DensePrediction(NamedTuple):
    edges: Tensor  # (N, H, W, 4, BINS): left, top, right, bottom
    classes: Tensor  # (N, H, W, C)


def split_prediction(output: Tensor) -> DensePrediction:
    """Name the parts of a network's output, in fp32."""
    output = output.float()
    return DensePrediction(
        output[..., : 4 * BINS].unflatten(-1, (4, BINS)), output[..., 4 * BINS :]
    )


def bin_lengths(device: torch.device) -> Tensor:
    """From -4 to 500 pixels, each step 1.3 times the last: large boxes tolerate larger errors."""
    return 12 * 43 ** (torch.arange(BINS, device=device) / (BINS - 1)) - 16


def cell_centres(prediction: DensePrediction) -> Tensor:
    """(H·W, 2) in pixels."""
    rows, columns = (
        torch.arange(count, device=prediction.edges.device) for count in prediction.edges.shape[1:3]
    )
    cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)
    return (cells.flatten(0, 1) + 0.5) * CELL


def to_boxes(edges: Tensor, centres: Tensor) -> Tensor:
    """Boxes (..., 4) in pixels, from logits (..., 4, BINS) and their cells' centres (..., 2)."""
    distances = (edges.softmax(-1) * bin_lengths(edges.device)).sum(-1)
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=-1)


def encode(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One image's target (M, 6). Which cells learn an object is for the loss to decide."""
    rows = np.column_stack([np.ones(len(boxes)), boxes, labels]).astype(np.float32)
    return rows if len(rows) else np.zeros((1, 6), np.float32)


def decode(prediction: DensePrediction) -> tuple[Tensor, Tensor]:
    """Boxes (N, H·W, 4) in fractions of the image, and their score for each class (N, H·W, C)."""
    centres = cell_centres(prediction)
    size = centres[-1] + CELL / 2
    boxes = to_boxes(prediction.edges.flatten(1, 2), centres) / torch.cat([size, size])
    return boxes.clamp(0, 1), prediction.classes.flatten(1, 2).sigmoid()


def vote(kept: Detections, candidates: Detections) -> Detections:
    """Move each box that NMS kept to the weighted mean of those that nearly agree with it.

    Gidaris and Komodakis, "Object detection via a multi-region and semantic segmentation-aware CNN
    model", 2015. Weak boxes have no vote, so that a box does not depend on the score threshold.
    """
    boxes, voters = kept.boxes.copy(), candidates[candidates.scores > MIN_VOTER_SCORE]
    # By class and from left to right, a few at a time: most boxes of a large image are far apart.
    order = np.lexsort((boxes[:, 0], kept.labels))
    for start in range(0, len(order), VOTED_AT_ONCE):
        some = order[start : start + VOTED_AT_ONCE]
        ours, labels = boxes[some], kept.labels[some]
        near = voters[
            (voters.labels >= labels[0])
            & (voters.labels <= labels[-1])
            & (voters.boxes[:, 2] > ours[:, 0].min())
            & (voters.boxes[:, 0] < ours[:, 2].max())
        ]
        overlap = pairwise_iou(ours, near.boxes)
        strong = near.scores > VOTER_SHARE * kept.scores[some, None]
        votes = (overlap > VOTER_IOU) & strong & (near.labels == labels[:, None])
        weights = np.where(votes, overlap * near.scores**2, 0)
        total = weights.sum(axis=1, keepdims=True)
        # Not a matrix product, whose threads would fight with the network's.
        sums = np.einsum("kn,cn->kc", weights, np.ascontiguousarray(near.boxes.T))
        boxes[some] = np.divide(sums, total, out=ours, where=total > 0)
    return replace(kept, boxes=boxes)
