"""Finding objects in images, in one line."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar, overload

import numpy as np
import torch
from pydantic import PositiveInt, StrictBool, validate_call

from yolo_lightning.boxes import Detections, Size, has_area
from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.grid import select
from yolo_lightning.images import ImageSource, as_image, stretch
from yolo_lightning.inference.runtimes import OnnxRuntime, OpenVinoRuntime, Runtime
from yolo_lightning.inference.torch_runtime import TorchRuntime
from yolo_lightning.metrics.scoring import Fraction
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.models.provenance import Precision
from yolo_lightning.models.resizing import resized
from yolo_lightning.reporting.drawing import draw_detections
from yolo_lightning.system.run_folder import model_file

T = TypeVar("T")
Auto = Literal["auto"]

BATCH = 8
MIN_SCORE = 0.2  # Darknet's, for a model that has none of its own
_EXPORTED: dict[str, Callable[..., Runtime]] = {".onnx": OnnxRuntime, ".xml": OpenVinoRuntime}


class Detector:
    """
    detector = Detector.load("best.ckpt")
    found = detector("dog.jpg")
    found.boxes, found.scores, found.labels, found.names
    """

    def __init__(
        self,
        runtime: Runtime,
        min_score: float | Auto = "auto",
        nms_iou: float | Auto | None = "auto",
    ) -> None:
        self.runtime, stored = runtime, runtime.provenance
        self.min_score = (stored.min_score or MIN_SCORE) if min_score == "auto" else min_score
        self.nms_iou = stored.nms_iou if nms_iou == "auto" else nms_iou
        self.classes = runtime.architecture.classes
        self.image_size = runtime.architecture.image_size

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        min_score: float | Auto = "auto",
        nms_iou: float | Auto | None = "auto",
        device: str | torch.device | None = None,
        precision: Precision | None = None,
        image_size: int | None = None,
        trust_code: bool = False,
    ) -> "Detector":
        """Open a checkpoint, a run folder, an export or one of Darknet's `.weights` files.

        `auto` is what training stored with the model, and `nms_iou=None` switches NMS off. `device`
        defaults to the fastest, and so does `precision` unless the model was scored in fp32.
        `image_size` runs a convolutional model at another size than it was trained at.
        `trust_code` lets a checkpoint import its own parts.
        """
        with naming_settings():
            _check_settings(
                min_score=min_score,
                nms_iou=nms_iou,
                precision=precision,
                image_size=image_size,
                trust_code=trust_code,
            )
        file, device = model_file(Path(path).expanduser()), str(device) if device else None
        exported = _EXPORTED.get(file.suffix.lower())
        runtime: Runtime = (
            exported(file, device, precision)
            if exported
            else TorchRuntime(
                resized(load_network(file, trust_code=trust_code), image_size), device, precision
            )
        )
        if image_size not in (None, side := runtime.architecture.image_size):
            raise UserError(f"image_size: {file} was exported at {side} px. Export it again.")
        return cls(runtime, min_score, nms_iou)

    @overload
    def __call__(self, source: ImageSource) -> Detections: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, source: Sequence[ImageSource]) -> list[Detections]: ...

    def __call__(
        self, source: ImageSource | Sequence[ImageSource]
    ) -> Detections | list[Detections]:
        """What is in an image, or in each of a list: best first, in pixels of the upright image.

        An array is RGB, uint8, (height, width, 3).
        """
        if isinstance(source, list | tuple):
            return list(self.each(source, as_image))
        return self._detect([self._prepare(as_image(source))])[0]  # type: ignore[arg-type]

    def each(self, items: Iterable[T], read: Callable[[T], np.ndarray]) -> Iterator[Detections]:
        """The detections in any number of images, with only a batch of them in memory."""
        remaining = iter(items)
        with ThreadPoolExecutor(min(BATCH, torch.get_num_threads())) as pool:
            while batch := list(islice(remaining, BATCH)):
                yield from self._detect(list(pool.map(lambda x: self._prepare(read(x)), batch)))

    def with_best_score(self, source: ImageSource) -> tuple[Detections, float]:
        """An image's detections, and the best score of any box, even one below `min_score`."""
        square, size = self._prepare(as_image(source))
        (boxes,), (scores,) = self.runtime(np.stack([square]))
        found = select(boxes, scores, size, self.classes, self.min_score, self.nms_iou)
        return found, float(scores[has_area(boxes)].max(initial=0))

    def draw(self, source: ImageSource, found: Detections | None = None) -> np.ndarray:
        """An RGB copy of the image with `found`, or else its detections, drawn on it."""
        image = as_image(source)
        return draw_detections(image, self(image) if found is None else found)

    def _prepare(self, image: np.ndarray) -> tuple[np.ndarray, Size]:
        return stretch(image, self.image_size), (image.shape[1], image.shape[0])

    def _detect(self, prepared: list[tuple[np.ndarray, Size]]) -> list[Detections]:
        boxes, scores = self.runtime(np.stack([square for square, _ in prepared]))
        return [
            select(boxes[n], scores[n], size, self.classes, self.min_score, self.nms_iou)
            for n, (_, size) in enumerate(prepared)
        ]


@validate_call
def _check_settings(
    min_score: Fraction | Auto,
    nms_iou: Fraction | Auto | None,
    precision: Precision | None,
    image_size: PositiveInt | None,
    trust_code: StrictBool,
) -> None:
    """The signature is the check."""
