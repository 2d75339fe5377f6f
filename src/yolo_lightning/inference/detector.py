"""Finding objects in images, in one line."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, overload

import numpy as np
import torch
from pydantic import PositiveInt, StrictBool, validate_call

from yolo_lightning.boxes import Detections, Size, has_area
from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.framing import resize, size_of
from yolo_lightning.images import ImageSource, as_image
from yolo_lightning.inference.raw_grid import Grid
from yolo_lightning.inference.runtimes import OnnxRuntime, OpenVinoRuntime, Runtime
from yolo_lightning.inference.search import Search, Tiles
from yolo_lightning.metrics.scoring import Fraction
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.models.provenance import Precision
from yolo_lightning.models.resizing import resized
from yolo_lightning.reporting.drawing import draw_detections
from yolo_lightning.system.run_folder import model_file

Auto = Literal["auto"]
Names = str | Collection[str]

BATCH = 8
BATCH_PIXELS = 2_000_000  # of inputs; larger ones go through the network in smaller batches
MIN_SCORE = 0.2  # Darknet's, for a model that has none of its own
_EXPORTED: dict[str, Callable[..., Runtime]] = {".onnx": OnnxRuntime, ".xml": OpenVinoRuntime}


class _Prepared(NamedTuple):
    input: np.ndarray
    size: Size
    image: np.ndarray | None  # only if tiles may need it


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
        tiles: Tiles = "auto",
    ) -> None:
        self.runtime, stored = runtime, runtime.provenance
        self.min_score = (stored.min_score or MIN_SCORE) if min_score == "auto" else min_score
        self.nms_iou = stored.nms_iou if nms_iou == "auto" else nms_iou
        self.classes = runtime.architecture.classes
        self.image_size = runtime.architecture.image_size
        self.search = Search(runtime.architecture, stored, runtime, tiles)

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
        tiles: Tiles = "auto",
        trust_code: bool = False,
    ) -> "Detector":
        """Open a checkpoint, a run folder, an export or one of Darknet's `.weights` files.

        `auto` is what training stored with the model, and `nms_iou=None` switches NMS off. `device`
        defaults to the fastest, and so does `precision` unless the model was scored in fp32.
        `image_size` runs a convolutional model at another size than it was trained at.
        `tiles` says whether a dense model looks at large images in pieces.
        `trust_code` lets a checkpoint import its own parts.
        """
        with naming_settings():
            _check_settings(
                min_score=min_score,
                nms_iou=nms_iou,
                precision=precision,
                image_size=image_size,
                tiles=tiles,
                trust_code=trust_code,
            )
        file, device = model_file(Path(path).expanduser()), str(device) if device else None
        exported = _EXPORTED.get(file.suffix.lower())
        runtime: Runtime
        if exported:
            runtime = exported(file, device, precision)
        else:
            from yolo_lightning.inference.torch_runtime import TorchRuntime  # slow to import

            network = resized(load_network(file, trust_code=trust_code), image_size)
            runtime = TorchRuntime(network, device, precision)
        if exported and image_size and runtime.architecture.dense:  # its file takes any size
            with naming_settings():
                runtime.architecture = runtime.architecture.at_size(image_size)
        if image_size not in (None, side := runtime.architecture.image_size):
            raise UserError(f"image_size: {file} was exported at {side} px. Export it again.")
        return cls(runtime, min_score, nms_iou, tiles)

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, source: ImageSource, min_score: float | None = None, classes: Names | None = None
    ) -> Detections: ...
    @overload
    def __call__(
        self,
        source: Sequence[ImageSource],
        min_score: float | None = None,
        classes: Names | None = None,
    ) -> list[Detections]: ...

    def __call__(
        self,
        source: ImageSource | Sequence[ImageSource],
        min_score: float | None = None,
        classes: Names | None = None,
    ) -> Detections | list[Detections]:
        """What is in an image, or in each of a list: best first, in pixels of the upright image.

        An array is RGB, uint8, (height, width, 3). `min_score` replaces the detector's own for this
        call, and `classes` keeps the classes of those names.
        """
        if isinstance(source, list | tuple):
            return list(self.each(source, self.read, min_score, classes))
        keep = self._keep(min_score, classes)
        return self._detect([self._prepare(self.read(source))], *keep)[0]  # type: ignore[arg-type]

    def each[T](
        self,
        items: Iterable[T],
        read: Callable[[T], np.ndarray],
        min_score: float | None = None,
        classes: Names | None = None,
    ) -> Iterator[Detections]:
        """The detections in any number of images, with only a batch of them in memory."""
        remaining, keep = iter(items), self._keep(min_score, classes)
        with ThreadPoolExecutor(min(BATCH, torch.get_num_threads())) as pool:
            while batch := list(islice(remaining, BATCH)):
                prepared = pool.map(lambda item: self._prepare(read(item)), batch)
                yield from self._detect(list(prepared), *keep)

    def video(
        self,
        source: str | os.PathLike[str] | int,
        min_score: float | None = None,
        classes: Names | None = None,
    ) -> Iterator[tuple[np.ndarray, Detections]]:
        """Each frame and its detections, from a file, a camera's number or a stream's address."""
        from yolo_lightning.inference.frames import batches_of, open_video

        self._keep(min_score, classes)  # refused before a camera is opened
        with closing(batches_of(open_video(source))) as batches:
            for images in ([frame.image for frame in batch] for batch in batches):
                yield from zip(images, self(images, min_score, classes), strict=True)

    def grid(self, source: ImageSource) -> Grid:
        """What each cell predicts for the whole image, before any threshold or NMS."""
        from yolo_lightning.inference.torch_runtime import TorchRuntime

        if not isinstance(self.runtime, TorchRuntime):
            raise UserError("An ONNX or OpenVINO export has no raw grid. Load the checkpoint.")
        prepared = self._prepare(self.read(source))
        return Grid.of(self.runtime.predict(prepared.input[None]), prepared.size)

    def with_best_score(
        self, images: Sequence[np.ndarray], classes: Names | None = None
    ) -> tuple[list[Detections], float]:
        """Each image's detections, and the best score of any box, even one below `min_score`."""
        prepared, (min_score, labels) = list(map(self._prepare, images)), self._keep(None, classes)
        found, best = {}, 0.0
        for index, boxes, scores in self._outputs(prepared):
            found[index] = self._select(prepared[index], boxes, scores, min_score, labels)
            if len(found[index]):
                best = max(best, found[index].scores.max())
            else:
                scores = scores[has_area(boxes)][:, slice(None) if labels is None else labels]
                best = scores.max(initial=best)
        return [found[index] for index in range(len(prepared))], float(best)

    def read(self, source: ImageSource) -> np.ndarray:
        """An image as RGB, with deep or transparent pixels mapped as they were in training."""
        return as_image(source, self.runtime.architecture.pixel_mapping)

    def draw(self, source: ImageSource, found: Detections | None = None) -> np.ndarray:
        """An RGB copy of the image with `found`, or else its detections, drawn on it."""
        image = self.read(source)
        return draw_detections(image, self(image) if found is None else found)

    def _keep(
        self, min_score: float | None, classes: Names | None
    ) -> tuple[float, list[int] | None]:
        if min_score is not None and not 0 <= min_score <= 1:
            raise UserError(f"min_score should be from 0 to 1, not {min_score}.")
        names = [classes] if isinstance(classes, str) else classes
        for name in (name for name in names or () if name not in self.classes):
            raise UserError(f"classes: the model has no {name!r}, only {', '.join(self.classes)}.")
        labels = None if names is None else [self.classes.index(name) for name in names]
        return self.min_score if min_score is None else min_score, labels

    def _prepare(self, image: np.ndarray) -> _Prepared:
        size = size_of(image)
        kept = image if self.search.tile_scale(size) else None
        return _Prepared(resize(image, self.search.input_size(size)), size, kept)

    def _detect(
        self, prepared: list[_Prepared], min_score: float, labels: list[int] | None
    ) -> list[Detections]:
        found = {
            index: self._select(prepared[index], boxes, scores, min_score, labels)
            for index, boxes, scores in self._outputs(prepared)
        }
        return [found[index] for index in range(len(prepared))]

    def _outputs(self, prepared: list[_Prepared]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each one's index, boxes and scores. Those of one shape run together."""
        by_shape = defaultdict(list)
        for index, each in enumerate(prepared):
            by_shape[size_of(each.input)].append(index)
        for (width, height), indices in by_shape.items():
            count = max(1, BATCH_PIXELS // (width * height))
            for some in (indices[start : start + count] for start in range(0, len(indices), count)):
                outputs = self.runtime(np.stack([prepared[index].input for index in some]))
                yield from zip(some, *outputs, strict=True)

    def _select(
        self,
        prepared: _Prepared,
        boxes: np.ndarray,
        scores: np.ndarray,
        min_score: float,
        labels: list[int] | None,
    ) -> Detections:
        found = self.search.detections(
            (boxes, scores),
            prepared.size,
            lambda: np.asarray(prepared.image),
            min_score,
            self.nms_iou,
        )
        return found if labels is None else found[np.isin(found.labels, labels)]


@validate_call
def _check_settings(
    min_score: Fraction | Auto,
    nms_iou: Fraction | Auto | None,
    precision: Precision | None,
    image_size: PositiveInt | None,
    tiles: StrictBool | Auto,
    trust_code: StrictBool,
) -> None:
    """The signature is the check."""
