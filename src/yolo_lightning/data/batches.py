"""Which images go into which batch on which process, and the making of a batch.

All chance is drawn from (seed, epoch, image). So a run does not depend on the number of workers
or processes, and resuming it needs nothing but a position.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from yolo_lightning.data.samples import Sample
from yolo_lightning.data.shrunk import ShrunkCopies
from yolo_lightning.errors import UserError
from yolo_lightning.images import stretch

Labelled = tuple[np.ndarray, np.ndarray, np.ndarray]  # image, boxes in fractions, labels
Augment = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], Labelled]
Encode = Callable[[np.ndarray, np.ndarray], np.ndarray]  # boxes and labels to a target


class BatchPlan(NamedTuple):
    """The request for one batch."""

    indices: list[int]
    seed: tuple[int, ...] = ()  # with an image's index, seeds its augmentation
    weight: float = 1.0  # makes up for uneven shares of a global batch


class Batch:
    """Not a dataclass, so that Lightning moves it whole and never casts the targets."""

    def __init__(self, order: BatchPlan, images: Tensor, targets: Tensor) -> None:
        self.order = order
        self.images = images  # uint8 (N, side, side, 3)
        self.targets = targets  # see grid.py

    def __len__(self) -> int:
        return len(self.images)

    def to(self, device: torch.device, **_: Any) -> "Batch":
        pinned = device.type == "cuda"
        moved = (tensor.to(device, non_blocking=pinned) for tensor in (self.images, self.targets))
        return Batch(self.order, *moved)

    def pin_memory(self) -> "Batch":
        return Batch(self.order, self.images.pin_memory(), self.targets.pin_memory())


class BatchDataset(Dataset[Batch | UserError]):
    """Fills orders. With `augment` they are for training, and without it for scoring."""

    def __init__(
        self,
        samples: Sequence[Sample],
        side: int,
        encode: Encode,
        augment: Augment | None = None,
        scratch: Path | None = None,
    ) -> None:
        self.samples, self.side, self.encode, self.augment = samples, side, encode, augment
        self.copies = ShrunkCopies(side, scratch)

    def __getitem__(self, order: BatchPlan) -> Batch | UserError:
        images = np.empty((len(order.indices), self.side, self.side, 3), np.uint8)
        targets = []
        for row, index in enumerate(order.indices):
            try:
                images[row], boxes, labels = self.labelled(index, order.seed)
            except UserError as error:
                return error  # raised in a worker, it would come back wrapped in a traceback
            targets.append(self.encode(boxes, labels))
        return Batch(order, torch.from_numpy(images), torch.from_numpy(np.array(targets)))

    def labelled(self, index: int, seed: tuple[int, ...]) -> Labelled:
        sample = self.samples[index]
        if self.augment is None:
            return self.copies.for_scoring(sample), *sample.to_learn()
        rng = np.random.default_rng([*seed, index])
        image, boxes, labels = self.augment(
            self.copies.for_training(sample), *sample.to_learn(), rng
        )
        shuffled = rng.permutation(len(labels))  # so that a shared cell keeps a random object
        return stretch(image, self.side), boxes[shuffled], labels[shuffled]


class Share(NamedTuple):
    """How a global batch is divided: among processes, and into parts whose gradients add up."""

    rank: int = 0
    world_size: int = 1
    accumulate: int = 1

    @property
    def parts(self) -> int:
        return self.world_size * self.accumulate

    def of(self, indices: np.ndarray) -> list[list[int]]:
        mine = np.array_split(indices, self.parts)[self.rank :: self.world_size]
        return [part.tolist() for part in mine]


class TrainingSampler(Sampler[BatchPlan]):
    """Full batches in a new order every epoch, beginning at `start` (epoch, batches done)."""

    def __init__(
        self, images: int, batch_size: int, share: Share, seed: int, start: tuple[int, int] = (0, 0)
    ) -> None:
        self.images, self.share, self.seed, self.start = images, share, seed, start
        self.batch_size = min(batch_size, images)
        self.epoch = start[0]
        if self.batch_size < share.parts:
            raise UserError(
                f"A batch of {self.batch_size} images (data.batch_size, or all there are) cannot "
                f"be divided into {share.parts} parts (devices × trainer.accumulate_grad_batches)."
            )

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.images // self.batch_size * self.share.accumulate

    def __iter__(self) -> Iterator[BatchPlan]:
        seed = self.seed, self.epoch
        shuffled = np.random.default_rng(seed).permutation(self.images)
        steps = shuffled[: self.images - self.images % self.batch_size].reshape(-1, self.batch_size)
        parts = [part for step in steps for part in self.share.of(step)]
        for part in parts[self.start[1] if self.epoch == self.start[0] else 0 :]:
            yield BatchPlan(part, seed, len(part) * self.share.parts / self.batch_size)


def scoring_orders(images: int, batch_size: int, share: Share) -> list[BatchPlan]:
    """Every image exactly once. Processes get equally many orders, so some may be empty."""
    steps = np.split(np.arange(images), range(batch_size, images, batch_size))
    return [BatchPlan(part) for step in steps for part in share.of(step)]
