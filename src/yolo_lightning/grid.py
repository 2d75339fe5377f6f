"""Between boxes and the S×S tensor (section 2 of the paper).

N images, S cells a side (rows first), B boxes a cell, C classes.

    prediction  (N, S, S, B·5 + C)   B times (x, y, √w, √h, confidence), then class probabilities
    target      (N, S, S, 6)         1 if the cell has an object, x, y, w, h, class index

x and y are offsets in the cell; w and h are fractions of the image.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from yolo_lightning.boxes import Detections, Size, corners, has_area


class Prediction(NamedTuple):
    offsets: Tensor  # (N, S, S, B, 2)
    root_sizes: Tensor  # (N, S, S, B, 2)
    confidences: Tensor  # (N, S, S, B)
    classes: Tensor  # (N, S, S, C)


def split_prediction(output: Tensor, boxes_per_cell: int) -> Prediction:
    """Name the parts of a network's output, in fp32."""
    output = output.float()
    boxes = output[..., : boxes_per_cell * 5].unflatten(-1, (boxes_per_cell, 5))
    return Prediction(
        boxes[..., :2], boxes[..., 2:4], boxes[..., 4], output[..., boxes_per_cell * 5 :]
    )


def bound(prediction: Prediction) -> Prediction:
    """Not in the paper: sizes and confidences from 0 to 1, and classes that add up to 1."""
    offsets, root_sizes, confidences, classes = prediction
    return Prediction(offsets, root_sizes.sigmoid(), confidences.sigmoid(), classes.softmax(-1))


def responsible_cells(boxes: np.ndarray, grid_size: int) -> np.ndarray:
    """The (column, row) that holds the centre of each box (n, 4), given in fractions."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return np.minimum((centres * grid_size).astype(np.int64), grid_size - 1)


def encode(boxes: np.ndarray, labels: np.ndarray, grid_size: int, reach: float = 0) -> np.ndarray:
    """One image's target (S, S, 6) from boxes in fractions. A cell keeps its first object.

    Not in the paper: with a `reach`, free cells near an object's centre are given it too.
    """
    cells = responsible_cells(boxes, grid_size)
    if reach:
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 * grid_size
        which, near = _neighbours(centres, cells, grid_size, reach)
        boxes, labels = np.vstack([boxes, boxes[which]]), np.append(labels, labels[which])
        cells = np.vstack([cells, near])
    offsets = (boxes[:, :2] + boxes[:, 2:]) / 2 * grid_size - cells
    values = np.column_stack([np.ones(len(boxes)), offsets, boxes[:, 2:] - boxes[:, :2], labels])
    taken, first = np.unique(cells[:, 1] * grid_size + cells[:, 0], return_index=True)
    target = np.zeros((grid_size * grid_size, 6), np.float32)
    target[taken] = values[first]
    return target.reshape(grid_size, grid_size, 6)


def _neighbours(
    centres: np.ndarray, own: np.ndarray, grid_size: int, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of an object and a cell whose middle is within `reach` of its centre.

    The nearest come first. Everything is measured in cells.
    """
    steps = np.arange(-int(reach + 0.5), int(reach + 0.5) + 1)
    cells = own[:, None] + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    distance = np.linalg.norm(cells + 0.5 - centres[:, None], axis=-1)
    inside = (cells >= 0) & (cells < grid_size)
    which, step = np.nonzero(inside.all(axis=-1) & (distance <= reach))
    order = np.argsort(distance[which, step], kind="stable")
    return which[order], cells[which, step][order]


def decode(prediction: Prediction) -> tuple[Tensor, Tensor]:
    """Boxes (N, S·S·B, 4) in fractions of the image, and their score for each class (N, S·S·B, C).

    The score is equation 1: confidence × class probability.
    """
    grid_size = prediction.offsets.shape[1]
    steps = torch.arange(grid_size, device=prediction.offsets.device)
    cells = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1).unsqueeze(2)
    boxes = corners((cells + prediction.offsets) / grid_size, prediction.root_sizes.square())
    # The outputs are linear, and two negative factors must not make a detection.
    scores = prediction.confidences.relu().unsqueeze(4) * prediction.classes.relu().unsqueeze(3)
    return boxes.clamp(0, 1).flatten(1, 3), scores.flatten(1, 3)


def select(
    boxes: np.ndarray,
    scores: np.ndarray,
    size: Size,
    classes: tuple[str, ...],
    min_score: float,
    nms_iou: float | None,
) -> Detections:
    """One image's detections, best first and in pixels, from its row of `decode`'s results."""
    places = np.flatnonzero(scores > min_score)  # several times as fast as `nonzero` on a table
    rows, labels = np.divmod(places[has_area(boxes)[places // scores.shape[1]]], scores.shape[1])
    pixels = boxes[rows] * np.array([*size, *size], np.float32)
    return suppress(Detections(pixels, scores[rows, labels], labels, classes), nms_iou)


def suppress(found: Detections, nms_iou: float | None) -> Detections:
    """Best first, without boxes that overlap a better one of their class by more than `nms_iou`."""
    found = found[np.argsort(-found.scores, kind="stable")]
    if nms_iou is None or len(found) < 2:
        return found
    # OpenCV's NMS, as torchvision takes over a second to import. It gets ranks for scores, which
    # it would round, and no empty boxes, which it takes to overlap each other fully.
    rectangles, kept = found.boxes.astype(float), ~has_area(found.boxes)
    rectangles[:, 2:] -= rectangles[:, :2]
    labels = np.where(kept, -1, found.labels)
    for label in set(labels.tolist()) - {-1}:
        rows = np.flatnonzero(labels == label)
        ranks = np.arange(len(rows), 0, -1, dtype=np.float32)
        best = cv2.dnn.NMSBoxes(rectangles[rows], ranks, 0, nms_iou)  # type: ignore[arg-type]
        kept[rows[best]] = True
    return found[kept]
