"""An exponential moving average of the weights that also suits short runs."""

from typing import Annotated

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from pydantic import Field, validate_call
from torch import Tensor


class RampedAveraging(WeightAveraging):
    """The decay rises to `decay`. A fixed one would remember the random start for too long."""

    @validate_call
    def __init__(self, decay: Annotated[float, Field(ge=0, lt=1)] = 0.999) -> None:
        def update(averages: list[Tensor], weights: list[Tensor], count: Tensor | int) -> None:
            share = 1 - min(decay, (1 + int(count)) / (10 + int(count)))
            for average, weight in zip(averages, weights, strict=True):
                if average.is_floating_point():
                    average.lerp_(weight, share)
                else:
                    average.copy_(weight)

        super().__init__(multi_avg_fn=update)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._device = trainer.strategy.root_device  # by default the average stays on the CPU
        super().setup(trainer, pl_module, stage)
