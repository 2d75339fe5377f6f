"""What every cell predicts for one image, before any threshold or NMS: the paper's figure 2."""

from dataclasses import dataclass

import numpy as np

from yolo_lightning.boxes import Size
from yolo_lightning.dense_grid import DensePrediction
from yolo_lightning.inference.search import decode
from yolo_lightning.models.network import AnyPrediction


@dataclass(frozen=True, eq=False)
class Grid:
    """A box's score for a class is its confidence times its cell's value in `classes`."""

    boxes: np.ndarray  # (rows, columns, B, 4) in pixels of the image
    confidences: np.ndarray  # (rows, columns, B)
    classes: np.ndarray  # (rows, columns, C)
    cell: tuple[float, float]  # its width and height in pixels of the image

    @classmethod
    def of(cls, prediction: AnyPrediction, size: Size) -> "Grid":
        classes = prediction.classes
        if isinstance(prediction, DensePrediction):  # it has scores alone
            confidences = classes.sigmoid().amax(-1, keepdim=True)
            classes = classes.sigmoid() / confidences.clamp(min=1e-30)
        else:
            confidences = prediction.confidences
        rows, columns = classes.shape[1:3]
        boxes = decode(prediction)[0].view(rows, columns, -1, 4).cpu().numpy()
        return cls(
            boxes * np.array([*size, *size], np.float32),
            confidences[0].cpu().numpy(),
            classes[0].cpu().numpy(),
            (size[0] / columns, size[1] / rows),
        )
