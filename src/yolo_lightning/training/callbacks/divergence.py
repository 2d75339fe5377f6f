"""Ending a run whose numbers are no longer finite."""

import math
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import nn

from yolo_lightning.errors import DivergedError


class StopOnDivergence(Callback):
    """Looks only when the loggers do, because it has to wait for the device."""

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        logged = trainer.global_step % trainer.log_every_n_steps == 0  # type: ignore[attr-defined]
        if outputs and (logged or trainer.is_last_batch):
            loss = trainer.strategy.reduce(outputs["loss"].clone())
            _require_finite("loss is", loss.item(), trainer)


def check_weights(trainer: Trainer) -> None:
    """Call before keeping the weights: the last update may have ruined them unseen."""
    weights = [weight.detach() for weight in trainer.lightning_module.parameters()]
    _require_finite("weights are", nn.utils.get_total_norm(weights).item(), trainer)


def _require_finite(subject: str, value: float, trainer: Trainer) -> None:
    if not math.isfinite(value):
        raise DivergedError(
            f"Training diverged: the {subject} not finite at step {trainer.global_step}. "
            "Lower optimizer.lr or trainer.gradient_clip_val, or use model.batch_norm=true."
        )
