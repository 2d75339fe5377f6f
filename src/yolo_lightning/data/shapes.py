"""Generated pictures of shapes: a data set that needs no download."""

from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from yolo_lightning.boxes import Objects
from yolo_lightning.data.samples import SPLITS, DataSet, Request, Sample
from yolo_lightning.data.source import DataSource

CLASSES = ("ellipse", "rectangle", "triangle")
SIDE = 128


class Shapes(DataSource):
    """One to three bright shapes on a dark, mottled ground. No picture is in two splits."""

    train_images: PositiveInt = 4096
    val_images: NonNegativeInt = 256
    test_images: NonNegativeInt = 512

    def read(self, request: Request) -> DataSet:
        counts = self.train_images, self.val_images, self.test_images
        splits: dict[str, list[Sample]] = {
            split: [_scene(split, index) for index in range(count)]
            for split, count in zip(SPLITS, counts, strict=True)
            if count
        }
        return DataSet("generated shapes", CLASSES, splits)


@dataclass(frozen=True, eq=False)
class Scene(Sample):
    """A sample that is painted when it is read."""

    def read(self, at_least: int | None = None) -> np.ndarray:
        rng = np.random.default_rng(list(self.name.encode()))
        image = cv2.resize(rng.integers(0, 90, (6, 6, 3), np.uint8), self.size)
        for box, label in zip(self.objects.boxes, self.objects.labels, strict=True):
            left, top, right, bottom = (box - (0, 0, 1, 1)).astype(int).tolist()
            colour = rng.permutation([rng.integers(170, 256), *rng.integers(60, 256, 2)]).tolist()
            if CLASSES[label] == "rectangle":
                outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
            elif CLASSES[label] == "triangle":
                outline = np.array([(left, bottom), ((left + right) / 2, top), (right, bottom)])
            else:
                angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
                circle = (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) / 2
                outline = circle * (right - left, bottom - top) + (left, top)
            cv2.fillConvexPoly(image, outline.round().astype(np.int32), colour)
        return image


def _scene(split: str, index: int) -> Scene:
    rng = np.random.default_rng([SPLITS.index(split), index])
    wanted = rng.integers(1, 4)
    sizes = rng.integers(SIDE // 4, SIDE * 5 // 8, (12, 2))
    origins = rng.integers(0, SIDE - sizes + 1)
    boxes: list[list[int]] = []
    for box in np.hstack([origins, origins + sizes]).tolist():
        if len(boxes) < wanted and not any(_touch(box, other) for other in boxes):
            boxes.append(box)
    labels = rng.integers(len(CLASSES), size=len(boxes))
    objects = Objects(np.array(boxes, float), labels, np.zeros(len(boxes), bool))
    name = f"{split}_{index:05}"
    # Each is drawn independently, so none needs painting for a search for near-copies.
    return Scene(name, (SIDE, SIDE), objects, digest=rng.bytes(8), signature=b"")


def _touch(a: list[int], b: list[int]) -> bool:
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]
