"""What a module's steps receive."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from yolo_lightning.boxes import Objects, Size

Encode = Callable[[np.ndarray, np.ndarray], np.ndarray]  # boxes in fractions and labels to a target


class BatchPlan(NamedTuple):
    """Which images make up a batch."""

    indices: list[int]
    seed: tuple[int, ...] = ()  # with an image's index, seeds its augmentation
    weight: float = 1.0  # makes up for uneven shares of a global batch


class Batch:
    """Not a dataclass, so that Lightning moves it whole and never casts the targets.

    With cached features there are no `images`, and in training no `objects` or `sizes` either.
    """

    def __init__(
        self,
        plan: BatchPlan,
        images: Tensor | None = None,
        objects: Sequence[Objects] = (),
        sizes: Sequence[Size] = (),
        targets: Tensor | None = None,
        features: Tensor | None = None,
    ) -> None:
        self.plan = plan
        self.images = images  # uint8 (N, side, side, 3)
        self.objects, self.sizes = objects, sizes  # boxes are in pixels of an image of that size
        self.targets = targets  # see grid.py
        self.features = features  # a frozen trunk's output

    def __len__(self) -> int:
        return len(self.plan.indices)

    def encode(self, encode: Encode) -> None:
        """Make the targets, unless that has been done."""
        if self.targets is None:
            easy = (objects[~objects.difficult] for objects in self.objects)
            pairs = zip(easy, self.sizes, strict=True)
            targets = [encode(each.boxes / (*size, *size), each.labels) for each, size in pairs]
            self.targets = torch.from_numpy(np.array(targets, None if targets else np.float32))

    def to(self, device: torch.device, **_: Any) -> "Batch":
        return self._map(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))

    def pin_memory(self) -> "Batch":
        return self._map(Tensor.pin_memory)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        batch = copy(self)
        vars(batch).update({k: change(v) for k, v in vars(self).items() if isinstance(v, Tensor)})
        return batch
