"""Which images go into which batch on which process."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch.distributed as dist
from torch.utils.data import DistributedSampler

from yolo_lightning.data.batch import BatchPlan
from yolo_lightning.errors import UserError


class Share(NamedTuple):
    """How a global batch is divided: among processes, and into parts whose gradients add up."""

    rank: int = 0
    world_size: int = 1
    accumulate: int = 1

    @classmethod
    def current(cls, accumulate: int = 1) -> "Share":
        if dist.is_initialized():
            return cls(dist.get_rank(), dist.get_world_size(), accumulate)
        return cls(accumulate=accumulate)

    @property
    def parts(self) -> int:
        return self.world_size * self.accumulate

    def of(self, indices: np.ndarray) -> list[list[int]]:
        mine = np.array_split(indices, self.parts)[self.rank :: self.world_size]
        return [part.tolist() for part in mine]


class PlanSampler(DistributedSampler[BatchPlan]):
    """Every image exactly once, in order. Processes get equally many plans, so some may be empty.

    It is a `DistributedSampler` so that Lightning does not divide the work a second time.
    """

    def __init__(self, images: int, batch_size: int, accumulate: int = 1) -> None:
        self.images, self.batch_size, self.accumulate = images, min(batch_size, images), accumulate
        self.epoch = 0

    def __len__(self) -> int:
        return -(-self.images // self.batch_size) * self.accumulate

    def __iter__(self) -> Iterator[BatchPlan]:
        share, ends = Share.current(self.accumulate), range(0, self.images, self.batch_size)[1:]
        for step in np.split(np.arange(self.images), ends):
            yield from map(BatchPlan, share.of(step))


class TrainingSampler(PlanSampler):
    """A new order every epoch, beginning at `start` (epoch, batches done).

    Images that do not fill a last batch are left out with `drop_last`. Otherwise there is one batch
    more, and all are made a little smaller: a tiny batch would upset the batch norms.
    """

    def __init__(
        self,
        images: int,
        batch_size: int,
        accumulate: int = 1,
        seed: int = 0,
        start: tuple[int, int] = (0, 0),
        drop_last: bool = False,
    ) -> None:
        super().__init__(images, batch_size, accumulate)
        self.seed, self.start, self.epoch, self.drop_last = seed, start, start[0], drop_last

    def __len__(self) -> int:
        return self._steps() * self.accumulate

    def __iter__(self) -> Iterator[BatchPlan]:
        share, seed, steps = Share.current(self.accumulate), (self.seed, self.epoch), self._steps()
        shuffled = np.random.default_rng(seed).permutation(self.images)
        used = shuffled[: steps * self.batch_size] if self.drop_last else shuffled
        plans = [
            BatchPlan(part, seed, len(part) * share.parts / len(step))
            for step in np.array_split(used, steps)
            for part in share.of(step)
        ]
        yield from plans[self.start[1] if self.epoch == self.start[0] else 0 :]

    def _steps(self) -> int:
        parts = Share.current(self.accumulate).parts
        if self.batch_size < parts:
            raise UserError(
                f"A batch of {self.batch_size} images (data.batch_size, or all there are) cannot "
                f"be divided into {parts} parts (devices × trainer.accumulate_grad_batches)."
            )
        full, rest = divmod(self.images, self.batch_size)
        return full + bool(rest and not self.drop_last and self.images // (full + 1) >= parts)
