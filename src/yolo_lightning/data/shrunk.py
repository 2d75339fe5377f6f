"""Small copies of large photos, which take longer to decode than to train on."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from yolo_lightning.data.samples import Sample
from yolo_lightning.images import stretch

LARGE = 1_000_000  # pixels


class ShrunkCopies:
    """The copies are exact, so a run is the same whether it finds them in `folder` or not."""

    def __init__(self, side: int, folder: Path | None = None) -> None:
        self.side, self.folder = side, folder

    def for_scoring(self, sample: Sample) -> np.ndarray:
        """The network's input, as `Detector` makes it."""
        return self._kept(sample, "square", lambda: stretch(sample.read(), self.side))

    def for_training(self, sample: Sample) -> np.ndarray:
        """In its own proportions, and no smaller than the input unless the file is."""

        def make() -> np.ndarray:
            image = sample.read(self.side)
            if not self._is_large(sample):
                return image
            scale = self.side / min(image.shape[:2])
            return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

        return self._kept(sample, "whole", make)

    def _is_large(self, sample: Sample) -> bool:
        width, height = sample.size
        return width * height > LARGE and min(width, height) >= 2 * self.side

    def _kept(self, sample: Sample, kind: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        if self.folder is None or not self._is_large(sample):
            return make()
        path = self.folder / f"{sample.digest.hex()}_{kind}_{self.side}.npy"
        with suppress(OSError, ValueError, EOFError):  # not there yet, or cut short by a crash
            return np.load(path)
        image = make()
        with suppress(OSError):  # without room for it, the run is only slower
            self.folder.mkdir(exist_ok=True)
            partial = path.with_name(f"{os.getpid()}.npy")  # other workers may want the same copy
            np.save(partial, image)
            partial.replace(path)
        return image
