"""What detection and pretraining share: the optimizer, its schedule, and the records of a run."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.callbacks import Timer
from torch import Tensor, nn
from torch.optim import Optimizer

from yolo_lightning.data.batches import Batch
from yolo_lightning.errors import DivergedError
from yolo_lightning.models.checkpoint import header
from yolo_lightning.models.network import Yolo
from yolo_lightning.training.means import Means


class Optimisation(NamedTuple):
    optimizer: Callable[..., Optimizer]
    schedule: Callable[[float], float]
    trunk_rate: float = 1.0


class Learner(LightningModule):
    """A subclass gives the loss, and sets `score` at the end of every validation and test."""

    headline: ClassVar[str]  # the entry of `score` that chooses the best checkpoint
    headline_title: str

    def __init__(self, network: Yolo, optimisation: Optimisation) -> None:
        super().__init__()
        self.network, self.optimisation = network, optimisation
        self.classes = network.architecture.classes
        self.recent, self.epoch_terms = Means(), Means()
        self.latest: dict[str, float] = {}  # the newest value of everything recorded
        self.score: dict[str, Any] = {}

    def training_terms(self, batch: Batch) -> dict[str, Tensor]:
        """`loss`, and anything else to log, as means over the images."""
        raise NotImplementedError

    def features(self, batch: Batch) -> Tensor:
        """The trunk's output, which a batch from a `FeatureCache` has in place of images."""
        if batch.images.is_floating_point():
            return batch.images.to(self.network.scale.dtype)
        return self.network.features(batch.images)

    @property
    def loaders(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def record(self, values: dict[str, float]) -> None:
        """Log at the current step, now: a checkpoint written next is never ahead of the logs."""
        self.latest |= values
        for logger in self.loggers:
            logger.log_metrics({"epoch": self.current_epoch, **values}, self.global_step)

    def record_epoch(self, stage: str, values: dict[str, float]) -> None:
        named = {f"{stage}/{name}": value for name, value in values.items()}
        self.record(named)
        self.log_dict(named, logger=False)  # for callbacks such as EarlyStopping

    def configure_optimizers(self) -> Optimizer:
        groups: dict[tuple[float, bool], list[nn.Parameter]] = defaultdict(list)
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                rate = self.optimisation.trunk_rate if name.startswith("network.trunk.") else 1.0
                groups[rate, parameter.ndim > 1].append(parameter)
        optimizer = self.optimisation.optimizer(
            [
                {"params": members} if decays else {"params": members, "weight_decay": 0.0}
                for (_, decays), members in groups.items()
            ]
        )
        self.full_rates = [optimizer.defaults["lr"] * rate for rate, _ in groups]
        return optimizer

    def on_train_start(self) -> None:
        self.total_steps = self.trainer.estimated_stepping_batches
        # Fused kernels walk a weight and its state in step, and a resumed state may come from a
        # device with another memory layout.
        for weight, state in self.trainer.optimizers[0].state.items():
            for name, value in state.items():
                if getattr(value, "ndim", 0) == 4 and value.stride() != weight.stride():
                    state[name] = torch.empty_like(weight).copy_(value)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # The rate and dropout are functions of the position, so neither has state to restore.
        factor = self.optimisation.schedule(self._share_done())
        groups = self.trainer.optimizers[0].param_groups
        for group, rate in zip(groups, self.full_rates, strict=True):
            group["lr"] = rate * factor
        position = np.random.SeedSequence([*batch.order.seed, batch_idx, self.global_rank, 1])
        torch.manual_seed(position.generate_state(1).item())

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        terms = self.training_terms(batch)
        self.recent.add(terms, len(batch))
        self.epoch_terms.add(terms, len(batch))
        return terms["loss"] * batch.order.weight

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        # Lightning refuses to clip for a fused optimizer under any mixed precision, but only
        # fp16 has scaled gradients, and there the optimizer is not fused.
        if gradient_clip_val and gradient_clip_algorithm == "value":
            nn.utils.clip_grad_value_(self.parameters(), gradient_clip_val)
        elif gradient_clip_val:
            nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val)

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        # The only regular wait for the device, so also the place to notice divergence.
        trainer = self.trainer
        batches = trainer.log_every_n_steps * trainer.accumulate_grad_batches  # type: ignore[attr-defined]
        if (batch_idx + 1) % batches == 0 or trainer.is_last_batch:
            loss = self.recent.pop()["loss"]
            self.record({"step/loss": loss, "lr": trainer.optimizers[0].param_groups[-1]["lr"]})
            self._require_finite("loss is", loss)

    def on_train_epoch_end(self) -> None:
        self.record_epoch("train", self.epoch_terms.pop())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(header(self.network))

    def check_weights(self) -> None:
        """Call before keeping the weights: the last update may have ruined them unseen."""
        norm = nn.utils.get_total_norm([weight.detach() for weight in self.parameters()])
        self._require_finite("weights are", norm.item())

    def _share_done(self) -> float:
        """Of the run's steps, or of `trainer.max_time` if that is further on."""
        share = self.global_step / self.total_steps
        for timer in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(timer, Timer) and (left := timer.time_remaining()) is not None:
                used = timer.time_elapsed()
                share = self.trainer.strategy.broadcast(max(share, used / (used + max(left, 0))))
        return share

    def _require_finite(self, subject: str, value: float) -> None:
        if not math.isfinite(value):
            raise DivergedError(
                f"Training diverged: the {subject} not finite at step {self.global_step}. "
                "Lower optimizer.lr or trainer.gradient_clip_val, or use model.batch_norm=true."
            )
