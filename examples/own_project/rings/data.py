"""A data source returns samples. These are painted; for a file, give `Sample` its `path`."""

from dataclasses import dataclass

import cv2
import numpy as np

from yolo_lightning.boxes import Objects
from yolo_lightning.data.samples import DataSet, Request, Sample
from yolo_lightning.data.source import DataSource

SIDE = 64


@dataclass(frozen=True, eq=False)
class Painted(Sample):
    def read(self, at_least: int | None = None) -> np.ndarray:
        ground = np.random.default_rng(int(self.name)).integers(0, 160, (8, 8, 3), np.uint8)
        image = cv2.resize(ground, self.size)
        for (left, top, right, _), label in zip(
            self.objects.boxes, self.objects.labels, strict=True
        ):
            radius = int(right - left) // 2
            centre = int(left) + radius, int(top) + radius
            cv2.circle(image, centre, radius - 1, (255, 255, 255), 2 if label == 0 else cv2.FILLED)
        return image


class Rings(DataSource):
    count: int = 400  # a field is a setting: data.count=1000

    def read(self, request: Request) -> DataSet:
        samples: list[Sample] = [_sample(index) for index in range(self.count)]
        return DataSet("painted rings", ("ring", "disc"), {"train": samples})


def _sample(index: int) -> Painted:
    rng = np.random.default_rng([1, index])
    size = 2 * rng.integers(8, 15)
    left, top = rng.integers(0, SIDE - size, 2)
    boxes = np.array([[left, top, left + size, top + size]], float)
    objects = Objects(boxes, labels=np.array([index % 2]), difficult=np.zeros(1, bool))
    return Painted(str(index), (SIDE, SIDE), objects)
