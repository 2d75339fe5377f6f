"""From a network's outputs to an image's detections, in training and in `Detector` alike.

A dense model may look at a large image a second time, in overlapping tiles.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from torch import Tensor

from yolo_lightning import dense_grid, grid
from yolo_lightning.boxes import Detections, Size, pairwise_iou
from yolo_lightning.dense_grid import MIN_VOTER_SCORE, VOTER_SHARE, DensePrediction, vote
from yolo_lightning.errors import UserError
from yolo_lightning.framing import (
    MAX_SIDE,
    OVERLAP,
    TILE,
    Region,
    input_size,
    mean_side,
    resize,
    scaled,
    size_of,
    tile_regions,
)
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.network import AnyPrediction
from yolo_lightning.models.provenance import NMS_IOU, Provenance

Tiles = bool | Literal["auto"]
Run = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # inputs to what `decode` gives

LARGER = 1.5  # than the largest training image, from where tiles are considered
LARGE_OBJECT = 0.25  # of an image's side. A model of such objects is not meant for wide scenes
MAX_ENLARGEMENT = 2
SURE, FAINT = 0.35, 0.05  # scores
TILE_CANDIDATES = 3000
MARGIN = 4  # pixels of the input. A box so near a tile's edge has been cut by it


def decode(prediction: AnyPrediction) -> tuple[Tensor, Tensor]:
    """Boxes (N, n, 4) in fractions of the input, and their score for each class (N, n, C)."""
    if isinstance(prediction, DensePrediction):
        return dense_grid.decode(prediction)
    return grid.decode(prediction)


@dataclass(frozen=True)
class Search:
    architecture: Architecture
    provenance: Provenance
    run: Run
    tiles: Tiles = "auto"

    def __post_init__(self) -> None:
        if self.tiles is True and not self.architecture.dense:
            raise UserError("tiles: only a dense model, such as finetune's, detects in tiles.")

    def input_size(self, size: Size) -> Size:
        """For the whole image."""
        limit = TILE if self.tiles else MAX_SIDE
        return input_size(size, self.architecture.image_size, self.architecture.dense, limit)

    def detections(
        self,
        outputs: tuple[np.ndarray, np.ndarray],
        size: Size,
        read: Callable[[], np.ndarray],
        min_score: float,
        nms_iou: float | None,
    ) -> Detections:
        """From the `outputs` for the whole image. `read` gives the image, if tiles need it."""
        if not self.architecture.dense:
            return grid.select(*outputs, size, self.architecture.classes, min_score, nms_iou)
        least = min(min_score, SURE, max(VOTER_SHARE * min_score, MIN_VOTER_SCORE))
        found = self._candidates(*outputs, size, least, len(outputs[0]))
        if scale := self.tile_scale(size):
            found = self._with_tiles(found, size, read, scale, least)
        return self.suppress(found, nms_iou, min_score)

    def suppress(self, found: Detections, nms_iou: float | None, min_score: float) -> Detections:
        kept = grid.suppress(found[found.scores > min_score], nms_iou)
        return vote(kept, found) if self.architecture.dense and nms_iou is not None else kept

    def tile_scale(self, size: Size) -> float | None:
        """The scale of the tiles that may help with an image of that size."""
        side, trained = self.architecture.image_size, self.provenance
        if not (self.tiles and self.architecture.dense):
            return None
        if trained.typical_image and self._may_be_a_wider_scene(size):
            return min(side / trained.typical_image, MAX_ENLARGEMENT)
        return side / mean_side(size) if side > TILE else None

    def _may_be_a_wider_scene(self, size: Size) -> bool:
        """Than the training images. It may also be the same kind of scene, with more pixels."""
        trained, side = self.provenance, mean_side(size)
        if not (trained.typical_image and trained.largest_image and trained.typical_object):
            return False
        if side * MAX_ENLARGEMENT <= self.architecture.image_size:
            return False
        if self.tiles is True:
            return side > trained.typical_image
        return side > LARGER * trained.largest_image and trained.typical_object < LARGE_OBJECT

    def _with_tiles(
        self,
        whole: Detections,
        size: Size,
        read: Callable[[], np.ndarray],
        scale: float,
        least: float,
    ) -> Detections:
        """Objects that fit into the tiles' overlap come from tiles, and larger ones from both."""
        doubtful = self.tiles == "auto" and self._may_be_a_wider_scene(size)
        sure, side = (
            grid.suppress(whole[whole.scores > SURE], NMS_IOU),
            self.architecture.image_size,
        )
        tiled = None
        if not doubtful or self._look_shrunk(sure, size):
            tiled = self._in_tiles(read(), scale, least)
        if doubtful and (tiled is None or not _found_again(sure, tiled)):
            if side <= TILE:
                return whole
            scale = side / mean_side(size)
            tiled = self._in_tiles(read(), scale, least)
        assert tiled is not None
        longest = (whole.boxes[:, 2:] - whole.boxes[:, :2]).max(axis=1, initial=0) * scale
        return _joined([tiled, whole[longest > OVERLAP - 2 * MARGIN]])

    def _look_shrunk(self, sure: Detections, size: Size) -> bool:
        """Whether some objects are clearly smaller, as a share of the image, than in training."""
        assert self.provenance.typical_object and self.provenance.typical_image
        if not len(sure):
            return True
        sides = np.sqrt((sure.boxes[:, 2:] - sure.boxes[:, :2]).prod(axis=1)) / mean_side(size)
        # Only the larger objects have been seen so far: hence the root, and not the median.
        shrinkage = (mean_side(size) / self.provenance.typical_image) ** 0.25
        return bool(np.percentile(sides, 10) < self.provenance.typical_object / shrinkage)

    def _in_tiles(self, image: np.ndarray, scale: float, least: float) -> Detections:
        regions = tile_regions(size_of(image), scale)
        return _joined([self._in_tile(image, region, scale, least) for region in regions])

    def _in_tile(self, image: np.ndarray, region: Region, scale: float, least: float) -> Detections:
        left, top, right, bottom = region
        tile = image[top:bottom, left:right]
        (boxes,), (scores,) = self.run(resize(tile, scaled(size_of(tile), scale))[None])
        # NMS compares all tiles' boxes with each other, so each gives only its best faint ones.
        most = min(len(scores), max(TILE_CANDIDATES, int(np.count_nonzero(scores > FAINT))))
        found = self._candidates(boxes, scores, size_of(tile), least, most)
        found = replace(found, boxes=found.boxes + np.array([left, top] * 2, np.float32))
        inner = np.not_equal(region, (0, 0, *size_of(image)))
        return found[~(inner & (np.abs(found.boxes - region) < MARGIN / scale)).any(axis=1)]

    def _candidates(
        self, boxes: np.ndarray, scores: np.ndarray, size: Size, least: float, most: int
    ) -> Detections:
        """The best `most` of them: an untrained model has one for every cell and class."""
        if np.count_nonzero(scores > least) > most:
            least = np.partition(scores, -most - 1, axis=None)[-most - 1]
        return grid.select(boxes, scores, size, self.architecture.classes, least, None)


def _found_again(sure: Detections, tiled: Detections) -> bool:
    """Seen far too large, objects are missed or mistaken. Then the tiles are not to be trusted."""
    tiled = grid.suppress(tiled[tiled.scores > SURE], NMS_IOU)
    same = (pairwise_iou(sure.boxes, tiled.boxes) > 0.4) & (sure.labels[:, None] == tiled.labels)
    return bool(2 * same.any(axis=1).sum() >= len(sure))


def _joined(parts: list[Detections]) -> Detections:
    fields = ("boxes", "scores", "labels")
    boxes, scores, labels = (
        np.concatenate([getattr(each, key) for each in parts]) for key in fields
    )
    return Detections(boxes, scores, labels, parts[0].classes)
