"""Small copies of large photos, which take longer to decode than to train on."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from yolo_lightning.data.samples import Sample
from yolo_lightning.framing import input_size, mean_side, resize

LARGE = 1_000_000  # pixels
DETAIL = 1.5  # times the input, for crops that zoom in
KEEP_FREE = 2e9  # bytes, for checkpoints


class ShrunkCopies:
    """The copies are exact, so a run is the same whether it finds them in `folder` or not."""

    def __init__(self, side: int, folder: Path | None = None, dense: bool = False) -> None:
        self.side, self.folder, self.dense = side, folder, dense

    def for_scoring(self, sample: Sample) -> np.ndarray:
        """The network's input, as `Detector` makes it."""
        size = input_size(sample.size, self.side, self.dense)
        return self._kept(sample, "input", lambda: resize(sample.read(), size))

    def for_training(self, sample: Sample) -> np.ndarray:
        """In its own proportions, and no smaller than the input unless the file is."""

        short = self.side
        if self.dense:
            short = round(DETAIL * self.side * min(sample.size) / mean_side(sample.size)) or 1

        def make() -> np.ndarray:
            image = sample.read(short)
            scale = short / min(image.shape[:2])
            if not self._is_large(sample) or scale > 1:
                return image
            return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

        return self._kept(sample, "whole", make)

    def _is_large(self, sample: Sample) -> bool:
        width, height = sample.size
        if self.dense and width * height > 4 * LARGE:  # a crop reads only its part of the copy
            return True
        return width * height > LARGE and min(width, height) >= 2 * self.side

    def _kept(self, sample: Sample, kind: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        if self.folder is None or not self._is_large(sample):
            return make()
        path = self.folder / f"{sample.digest.hex()}_{kind}_{self.side}_{self.dense:d}.npy"
        with suppress(OSError, ValueError, EOFError):  # not there yet, or cut short by a crash
            return np.load(path, "r" if self.dense else None)
        image = make()
        with suppress(OSError):  # without room for it, the run is only slower
            self.folder.mkdir(exist_ok=True)
            if shutil.disk_usage(self.folder).free < KEEP_FREE:
                return image
            partial = path.with_name(f"{os.getpid()}.npy")  # other workers may want the same copy
            np.save(partial, image)
            partial.replace(path)
        return image
