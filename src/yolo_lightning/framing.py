"""The sizes at which a network sees an image, and the tiles into which a large one is cut."""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from yolo_lightning.boxes import Size

STEP = 32  # the coarsest stride of a trunk
MAX_SIDE = 4096
TILE, OVERLAP = 1280, 256  # in pixels of the input
GREY = 114  # where there is no image

Region = tuple[int, int, int, int]  # left, top, right, bottom


def mean_side(size: Sequence[float]) -> float:
    """The side of a square of the same area."""
    return math.sqrt(size[0] * size[1])


def scaled(size: Size, scale: float) -> Size:
    """To the nearest size that a trunk divides evenly, so that nothing needs padding."""
    width, height = (max(1, round(side * scale / STEP)) * STEP for side in size)
    return width, height


def input_size(size: Size, side: int, proportional: bool, limit: int = TILE) -> Size:
    """The paper's square, or else as many pixels in the image's own proportions.

    Above `limit`, the details are left to tiles.
    """
    if not proportional:
        return side, side
    return scaled(size, min(min(side, limit) / mean_side(size), MAX_SIDE / max(size)))


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """The one preprocessing that every network input goes through."""
    # Bilinear sampling alone skips pixels when it shrinks by more than half.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        half = image.shape[1] // 2, image.shape[0] // 2
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def stack(images: Sequence[np.ndarray]) -> np.ndarray:
    """(N, height, width, 3). Smaller images are padded on the right and below."""
    height, width = (max((image.shape[axis] for image in images), default=0) for axis in (0, 1))
    stacked = np.empty((len(images), height, width, 3), np.uint8)
    for row, image in zip(stacked, images, strict=True):
        row[: len(image), : image.shape[1]] = image
        row[len(image) :] = row[:, image.shape[1] :] = GREY
    return stacked


def tile_regions(size: Size, scale: float) -> list[Region]:
    """The fewest equal tiles that cover the image, when it is seen at `scale`."""
    overlap, spans = OVERLAP / scale, []
    for length in size:
        count = max(1, math.ceil((length * scale - OVERLAP) / (TILE - OVERLAP)))
        span = min(length, math.ceil((length + (count - 1) * overlap) / count))
        starts = np.linspace(0, length - span, count).round().astype(int).tolist()
        spans.append([(start, start + span) for start in starts])
    return [(left, top, right, bottom) for (left, right), (top, bottom) in product(*spans)]
