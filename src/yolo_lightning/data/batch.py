"""What a module's steps receive."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from yolo_lightning.boxes import Objects, Size

# Boxes and labels to a target. Boxes are in fractions, or in the input's pixels for a dense model.
Encode = Callable[[np.ndarray, np.ndarray], np.ndarray]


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
        extents: Sequence[Size] = (),
        originals: Sequence[Callable[[], np.ndarray]] = (),
    ) -> None:
        self.plan = plan
        self.images = images  # uint8 (N, height, width, 3)
        self.objects, self.sizes = objects, sizes  # boxes are in pixels of an image of that size
        self.targets = targets  # see grid.py and dense_grid.py
        self.features = features  # a frozen trunk's output
        # For a dense model alone, whose inputs differ in shape:
        self.extents = extents  # how much of its row in `images` each one fills, from the top left
        self.originals = originals  # what reads each at full size, should it need tiles

    def __len__(self) -> int:
        return len(self.plan.indices)

    def encode(self, encode: Encode) -> None:
        """Make the targets, unless that has been done."""
        if self.targets is not None:
            return
        targets = []
        for row, (objects, size) in enumerate(zip(self.objects, self.sizes, strict=True)):
            easy, extent = (
                objects[~objects.difficult],
                self.extents[row] if self.extents else (1, 1),
            )
            targets.append(encode(easy.boxes / (*size, *size) * (*extent, *extent), easy.labels))
            if easy.weights is not None:
                targets[-1][: len(easy), 0] = easy.weights
        if self.extents:  # a row for each object
            self.targets = pad_sequence(list(map(torch.from_numpy, targets)), batch_first=True)
        else:
            self.targets = torch.from_numpy(np.array(targets, None if targets else np.float32))

    def without_padding(self) -> Iterator[tuple[list[int], "Batch"]]:
        """The rows of each shape, as a batch. Padding would change an image's detections."""
        if not self.extents:
            yield from [(list(range(len(self))), self)] if len(self) else ()
            return
        assert self.images is not None and self.targets is not None
        by_shape = defaultdict(list)
        for row, extent in enumerate(self.extents):
            by_shape[tuple(extent)].append(row)
        for (width, height), rows in by_shape.items():
            part = copy(self)
            part.plan = self.plan._replace(indices=[self.plan.indices[row] for row in rows])
            part.images, part.targets = self.images[rows, :height, :width], self.targets[rows]
            for name in ("objects", "sizes", "extents", "originals"):
                values = getattr(self, name)
                setattr(part, name, values and [values[row] for row in rows])
            yield rows, part

    def to(self, device: torch.device, **_: Any) -> "Batch":
        return self._map(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))

    def pin_memory(self) -> "Batch":
        return self._map(Tensor.pin_memory)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        batch = copy(self)
        vars(batch).update({k: change(v) for k, v in vars(self).items() if isinstance(v, Tensor)})
        return batch
