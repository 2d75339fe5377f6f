"""The paper's augmentation (section 2.2). The only module that uses albumentations."""

import os
from collections.abc import Sequence
from random import Random
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import Field, validate_call

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for a version

import albumentations as A

MIN_SIDE = 0.005  # of the image; Darknet drops boxes that a crop leaves thinner


class Augmentation:
    """Move each edge by up to `jitter` of the image, flip, and scale saturation and exposure.

    `extra` takes further albumentations transforms, which run last.
    """

    @validate_call
    def __init__(
        self,
        jitter: Annotated[float, Field(ge=0, lt=0.5)] = 0.2,
        flip: Annotated[float, Field(ge=0, le=1)] = 0.5,
        saturation: Annotated[float, Field(ge=1)] = 1.5,
        exposure: Annotated[float, Field(ge=1)] = 1.5,
        extra: Sequence[Any] = (),
    ) -> None:
        window = A.CropAndPad(
            percent=(-jitter, jitter),
            sample_independently=True,
            keep_size=False,
            border_mode=cv2.BORDER_REPLICATE,
            p=float(jitter > 0),
        )
        self.transforms = A.Compose(
            [window, A.HorizontalFlip(p=flip), ScaleHsv(saturation, exposure), *extra],
            # The label rides along as a fifth column.
            bbox_params=A.BboxParams("albumentations", clip=True),
        )

    def __call__(
        self, image: np.ndarray, boxes: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Boxes are in fractions of the image. All chance comes from `rng`."""
        # Compose ignores global seeds, and its own seed makes all transforms draw alike.
        self.transforms.set_random_state(rng, Random(int(rng.integers(2**63))))
        result = self.transforms(image=image, bboxes=_visible(np.column_stack([boxes, labels])))
        rows = _visible(np.reshape(result["bboxes"], (-1, 5)))
        return result["image"], rows[:, :4], rows[:, 4].astype(np.int64)


class ScaleHsv(A.ImageOnlyTransform):
    """Multiply or divide saturation and value, each by a factor from 1 to its limit."""

    def __init__(self, saturation: float, exposure: float) -> None:
        super().__init__(p=float(max(saturation, exposure) > 1))
        self.saturation, self.exposure = saturation, exposure

    def get_params(self) -> dict[str, Any]:
        draw = self.py_random
        limits = self.saturation, self.exposure
        return {"factors": [draw.uniform(1, limit) ** draw.choice((1, -1)) for limit in limits]}

    def apply(self, img: np.ndarray, factors: list[float], **params: Any) -> np.ndarray:
        hsv = cv2.transform(cv2.cvtColor(img, cv2.COLOR_RGB2HSV), np.diag([1, *factors]))
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _visible(rows: np.ndarray) -> np.ndarray:
    return rows[(rows[:, 2:4] - rows[:, :2]).min(axis=1) >= MIN_SIDE]
