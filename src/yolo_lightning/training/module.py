"""The LightningModule: one for every network and loss."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from yolo_lightning.boxes import Detections
from yolo_lightning.data.batches import Batch
from yolo_lightning.data.samples import Sample
from yolo_lightning.errors import DivergedError
from yolo_lightning.grid import Prediction, decode, select
from yolo_lightning.metrics.scoring import SMALL_SPLIT, Score, Scoring, ap_by_name
from yolo_lightning.metrics.voc import VocMeanAveragePrecision
from yolo_lightning.models.checkpoint import header
from yolo_lightning.models.network import Yolo
from yolo_lightning.training.means import Means


class YoloModule(LightningModule):
    def __init__(
        self,
        network: Yolo,
        loss: nn.Module,
        optimizer: Callable[..., Optimizer],
        schedule: Callable[[float], float],
        scoring: Scoring,
    ) -> None:
        super().__init__()
        self.network, self.loss, self.scoring = network, loss, scoring
        self.make_optimizer, self.schedule = optimizer, schedule
        self.classes = network.architecture.classes
        self.metric = VocMeanAveragePrecision(len(self.classes), scoring.protocol, scoring.iou)
        self.recent, self.epoch_terms, self.val_terms = Means(), Means(), Means()
        self.latest: dict[str, float] = {}  # the newest value of everything recorded
        self.score: Score | None = None  # of the newest validation or test

    def forward(self, images: Tensor) -> Prediction:
        return self.network(images)

    def record(self, values: dict[str, float]) -> None:
        """Log at the current step, now: a checkpoint written next is never ahead of the logs."""
        self.latest |= values
        for logger in self.loggers:
            logger.log_metrics({"epoch": self.current_epoch, **values}, self.global_step)

    # Training

    def configure_optimizers(self) -> Optimizer:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups = [
            {"params": [weight for weight in trained if weight.ndim > 1]},
            {"params": [other for other in trained if other.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = self.make_optimizer(groups)
        self.full_rates = [group["lr"] for group in optimizer.param_groups]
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
        factor = self.schedule(self.global_step / self.total_steps)
        groups = self.trainer.optimizers[0].param_groups
        for group, rate in zip(groups, self.full_rates, strict=True):
            group["lr"] = rate * factor
        position = np.random.SeedSequence([*batch.order.seed, batch_idx, self.global_rank, 1])
        torch.manual_seed(position.generate_state(1).item())

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        terms = self._loss_terms(self(batch.images), batch)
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
        steps = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if (batch_idx + 1) % (
            steps * self.trainer.accumulate_grad_batches
        ) == 0 or self.trainer.is_last_batch:
            loss = self.recent.pop()["loss"]
            self.record({"step/loss": loss, "lr": self.trainer.optimizers[0].param_groups[0]["lr"]})
            self._require_finite("loss is", loss)

    def on_train_epoch_end(self) -> None:
        self._record_epoch("train", self.epoch_terms.pop())

    def check_weights(self) -> None:
        """Call before keeping the weights: the last update may have ruined them unseen."""
        norm = nn.utils.get_total_norm([weight.detach() for weight in self.parameters()])
        self._require_finite("weights are", norm.item())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(header(self.network))

    # Validation and test

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        return {"detections": self._score_batch(batch, "val")}

    def on_validation_epoch_end(self) -> None:
        self.score = self._finish_scoring("val")
        ap = {f"ap/{name}": value for name, value in self.score.ap.items() if value is not None}
        self._record_epoch("val", self.val_terms.pop() | {"map": self.score.map} | ap)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._score_batch(batch, self._data().test_split)

    def on_test_epoch_end(self) -> None:
        self.score = self._finish_scoring(self._data().test_split)

    def samples(self, batch: Batch, split: str) -> list[Sample]:
        return [self._data().data.splits[split][index] for index in batch.order.indices]

    def _score_batch(self, batch: Batch, split: str) -> list[Detections]:
        samples, found = self.samples(batch, split), []
        if samples:
            small = len(self._data().data.splits[split]) <= SMALL_SPLIT
            with torch.autocast(self.device.type, enabled=False) if small else nullcontext():
                prediction = self(batch.images)
            if split == "val":
                self.val_terms.add(self._loss_terms(prediction, batch), len(batch))
            boxes, scores = (tensor.cpu().numpy() for tensor in decode(prediction))
            keep = self.classes, self.scoring.min_score, self.scoring.nms_iou
            found = [
                select(boxes[i], scores[i], each.size, *keep) for i, each in enumerate(samples)
            ]
        self.metric.update(found, [sample.objects for sample in samples], batch.order.indices)
        return found

    def _finish_scoring(self, split: str) -> Score:
        result = self.metric.compute()
        self.metric.reset()
        return Score(
            map=result["map"].nan_to_num().item(),
            protocol=self.scoring.protocol,
            iou=self.scoring.iou,
            split=split,
            images=int(result["images"]),
            ap=ap_by_name(self.classes, result["ap"]),
        )

    # Shared

    def _data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def _loss_terms(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, enabled=False):
            terms = self.loss(prediction, batch.targets)
            return {"loss": torch.stack(list(terms.values())).sum(), **terms}

    def _record_epoch(self, stage: str, values: dict[str, float]) -> None:
        named = {f"{stage}/{name}": value for name, value in values.items()}
        self.record(named)
        self.log_dict(named, logger=False)  # for callbacks such as EarlyStopping

    def _require_finite(self, subject: str, value: float) -> None:
        if not math.isfinite(value):
            raise DivergedError(
                f"Training diverged: the {subject} not finite at step {self.global_step}. "
                "Lower optimizer.lr or trainer.gradient_clip_val, or use model.batch_norm=true."
            )
