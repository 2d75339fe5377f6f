"""Not in the paper: training on pieces of images, which cost the same however large those are."""

from collections.abc import Sequence
from copy import copy
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, validate_call

from yolo_lightning.data.augment import Augmentation
from yolo_lightning.data.samples import Sample
from yolo_lightning.data.statistics import object_shapes, object_sides, typical_sizes
from yolo_lightning.framing import GREY, MAX_SIDE, STEP, TILE, mean_side, resize, size_of

MIN_VISIBLE = 0.25  # of an object's area
USUAL, LARGEST = 256, 640  # of the crops that `auto` chooses
TYPICAL_OBJECT, SMALLEST_CLASS = 44, 26  # the median object's side that is aimed at, in pixels
MIN_SIDE = 192
MAX_ENLARGEMENT = 1.5


class Crops(Augmentation):
    """A square of `size` pixels from the zoomed and stretched image, then the paper's augmentation.

    `zoom` and `stretch` are the largest factors either way. `focus` is the share of the crops that
    are placed on an object; the others fall anywhere.
    """

    @validate_call
    def __init__(
        self,
        size: Annotated[int, Field(ge=2 * STEP, le=TILE, multiple_of=STEP)]
        | Literal["auto"] = "auto",
        zoom: Annotated[float, Field(ge=1, le=8)] = 1.5,
        stretch: Annotated[float, Field(ge=1, le=2)] = 1.15,
        focus: Annotated[float, Field(ge=0, le=1)] = 0.5,
        jitter: float = 0.0,
        flip: float = 0.5,
        saturation: float = 1.5,
        exposure: float = 1.5,
        extra: Sequence[Any] = (),
    ) -> None:
        super().__init__(
            jitter=jitter, flip=flip, saturation=saturation, exposure=exposure, extra=extra
        )
        self.size, self.zoom, self.stretch, self.focus = size, zoom, stretch, focus

    def sized(self, samples: Sequence[Sample], side: int) -> "Crops":
        """With a value in the place of `auto`."""
        crops = copy(self)
        crops.size = choose_size(samples, side) if self.size == "auto" else self.size
        return crops

    def crop(
        self,
        image: np.ndarray,
        boxes: np.ndarray,
        labels: np.ndarray,
        side: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Boxes are in fractions. Without zoom, the whole image would have `side` as mean side."""
        assert self.size != "auto", "see `sized`"
        size, source = self.size, np.array(size_of(image))
        stretch = self.stretch ** (rng.uniform(-1, 1) * np.array([1, -1]))
        scale = side / mean_side(size_of(image)) * self.zoom ** rng.uniform(-1, 1) * stretch
        window = size / scale  # like `corner`, in pixels of the source
        if len(boxes) and rng.random() < self.focus:
            centre = boxes[rng.integers(len(boxes))].reshape(2, 2).mean(axis=0) * source
            corner = centre - window * rng.uniform(0.2, 0.8, 2)
        else:  # also beyond the edges, or they would seldom be seen
            corner = (source - window / 2) * rng.random(2) - window / 4
        corner = corner.clip(np.minimum(0, source - window), np.maximum(0, source - window))

        low = corner.clip(0, source - 1).astype(int)
        high = (corner + window).round().clip(low + 1, source).astype(int)
        extent = ((high - low) * scale).round().clip(1, size).astype(int)
        start = (-corner * scale).round().clip(0, size - extent).astype(int)
        end, result = start + extent, np.full((size, size, 3), GREY, np.uint8)
        piece = image[low[1] : high[1], low[0] : high[0]]
        result[start[1] : end[1], start[0] : end[0]] = resize(piece, tuple(extent.tolist()))

        whole = (boxes.reshape(-1, 2, 2) * source - low) * extent / (high - low) + start
        seen = whole.clip(start, end)
        seen_area, area = ((each[:, 1] - each[:, 0]).prod(axis=1) for each in (seen, whole))
        # An object larger than the crop is judged by how much of the crop it fills.
        kept = seen_area > MIN_VISIBLE * np.minimum(area, size**2)
        return result, seen[kept].reshape(-1, 4) / size, labels[kept]


def choose_image_size(samples: Sequence[Sample]) -> int:
    """Just large enough for the objects: the smaller the input, the more of them a crop holds."""
    sides, labels = object_sides(samples)
    if not len(sides):
        return MIN_SIDE
    medians = [np.median(sides[labels == label]) for label in np.unique(labels)]
    # With many classes, a rare one does not decide for all.
    small = np.percentile(medians, 10, method="lower")
    wanted = max(TYPICAL_OBJECT / np.median(sides), SMALLEST_CLASS / small)
    most = min(MAX_ENLARGEMENT * (typical_sizes(samples)["typical_image"] or 0), MAX_SIDE)
    return round(max(min(wanted, most), MIN_SIDE) / STEP) * STEP


def choose_size(samples: Sequence[Sample], side: int) -> int:
    """Room for nearly every object, but not much more than the image."""
    shapes = object_shapes(samples)[0]
    longest = np.percentile(shapes.max(axis=1), 95) * side if len(shapes) else 0
    size = min(max(1.25 * longest, USUAL), max(side, longest), LARGEST)
    return max(2, round(size / STEP)) * STEP
