"""An exponential moving average of the weights that also suits short runs."""

from typing import Annotated, Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from pydantic import Field, validate_call
from torch import Tensor, nn

from yolo_lightning.system.hardware import best_layout


class RampedAveraging(WeightAveraging):
    """The decay rises to `decay`. A fixed one would remember the random start for too long."""

    @validate_call
    def __init__(self, decay: Annotated[float, Field(ge=0, lt=1)] = 0.999) -> None:
        super().__init__()
        self.decay = decay

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._device = trainer.strategy.root_device  # by default the average stays on the CPU
        super().setup(trainer, pl_module, stage)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        average = self._average_model
        assert average is not None
        average.to(memory_format=best_layout(pl_module.device))  # as the network has by now
        average.n_averaged = average.n_averaged.cpu()
        self._averages, self._weights = _tensors(average.module), _tensors(pl_module)

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        """Torch's own update waits for the device three times a step."""
        step = trainer.global_step
        if step <= self._latest_update_step or not self.should_update(step_idx=step - 1):
            return
        assert self._average_model is not None
        count = int(self._average_model.n_averaged)
        share = 1 - min(self.decay, (1 + count) / (10 + count)) if count else 1.0
        torch._foreach_lerp_(self._averages[0], self._weights[0], share)
        if self._weights[1]:
            torch._foreach_copy_(self._averages[1], self._weights[1])
        self._average_model.n_averaged += 1
        self._latest_update_step = step


def _tensors(module: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    """Those that can be averaged, and the counters."""
    tensors = [*module.parameters(), *module.buffers()]
    return (
        [each for each in tensors if each.is_floating_point()],
        [each for each in tensors if not each.is_floating_point()],
    )
