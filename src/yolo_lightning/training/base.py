"""What the detector and the classifier share: their network, optimizer, schedule and logs."""

import os
import sys
from copy import deepcopy
from typing import Any, ClassVar

import torch
from lightning import LightningModule
from lightning.fabric.utilities.data import AttributeDict
from torch import Tensor, nn

from yolo_lightning.data.batch import Batch, Encode
from yolo_lightning.data.torchvision_batches import from_torchvision
from yolo_lightning.errors import UserError
from yolo_lightning.models.checkpoint import header
from yolo_lightning.models.depthwise import speed_up_gradients
from yolo_lightning.models.layers import FullPrecision
from yolo_lightning.models.provenance import Precision
from yolo_lightning.system.hardware import best_layout
from yolo_lightning.training.distributed import prepare_for_ddp
from yolo_lightning.training.means import Means
from yolo_lightning.training.optimisation import ProgressScheduler, make_optimizer
from yolo_lightning.training.settings import component, initial_network, model_settings, plain

_HALF: dict[str, Precision] = {"bf16": "bf16", "16": "fp16"}


class BaseModule(LightningModule):
    """A subclass has the steps, and sets `score` at the end of every validation and test."""

    monitor: ClassVar[str]  # the entry of `score` that chooses the best checkpoint
    monitor_title: str
    encode: Encode  # a plain function, so that a loader's workers need no copy of the module

    def __init__(
        self,
        model: Any,
        changes: dict[str, Any],
        optimizer: Any,
        schedule: Any,
        gradient_clip_val: float | None,
        init_from: str | os.PathLike[str] | None,
        trust_code: bool,
    ) -> None:
        super().__init__()
        self.settings = model_settings(model, changes)
        self.make_optimizer, optimizer = component("optimizer", optimizer)
        try:
            self.make_optimizer([nn.Parameter()])
        except (TypeError, ValueError) as error:
            given = getattr(self.make_optimizer, "keywords", {})
            raise UserError(f"optimizer: {error} (given {given}).") from error
        self.schedule, schedule = component("schedule", schedule)
        self.gradient_clip_val = gradient_clip_val

        self.network, self.transferred = initial_network(
            model, self.settings, init_from, trust_code
        )
        self.network.train()
        if self.settings.freeze:
            self.network.freeze_trunk(self.settings.freeze)
        if self.settings.freeze_depthwise:
            self.network.freeze_depthwise()
        self.dense = self.network.architecture.dense
        self.classes = self.network.architecture.classes
        self.image_size = self.network.architecture.image_size
        self.score: dict[str, Any] = {}
        self.recent_terms = Means()
        self.save_hyperparameters(
            {
                "model": self.network.architecture.model_dump(mode="json"),
                **self.settings.model_dump(
                    include={"freeze", "freeze_depthwise", "trunk_rate", "reach"}
                ),
                "optimizer": optimizer,
                "schedule": schedule,
                "gradient_clip_val": gradient_clip_val,
            }
        )

    def save_hyperparameters(self, *names: Any, frame: Any = None, **options: Any) -> None:
        """A subclass's call adds its plain arguments. Others would make checkpoints unreadable."""
        own, ignored = dict(self.hparams), options.get("ignore") or []
        if not names:  # these may be modules, and are described already
            options["ignore"] = [*own, *([ignored] if isinstance(ignored, str) else ignored)]
        super().save_hyperparameters(*names, frame=frame or sys._getframe(1), **options)
        added = (plain({name: value}) or {} for name, value in self.hparams.items())
        self._hparams = AttributeDict({k: v for each in added for k, v in each.items()} | own)
        self._hparams_initial = deepcopy(self._hparams)

    def log_training(self, terms: dict[str, Tensor], batch: Batch, batch_idx: int) -> None:
        """`terms` has `loss` and any others, as means over the batch's images.

        They are summed here and logged now and then: a call of `self.log` costs a good part of a
        step on cached features.
        """
        self.recent_terms.add(terms, len(batch))
        trainer, step = self.trainer, self.global_step + 1
        stepping = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        due = step % trainer.log_every_n_steps == 0 or step == trainer.max_steps  # type: ignore[attr-defined]
        bar = trainer.progress_bar_callback is not None
        if not (bar or trainer.is_last_batch or (stepping and due)):
            return
        means, images = self.recent_terms.pop_own()
        for name, mean in means.items():
            self.log(
                f"train/{name}",
                mean,
                on_step=False,
                on_epoch=True,
                sync_dist=True,
                batch_size=images,
            )
        self.log("step/loss", means["loss"], prog_bar=bar)
        self.log(
            "lr", torch.as_tensor(trainer.optimizers[0].param_groups[-1]["lr"], dtype=torch.float64)
        )

    def log_scores(self, stage: str, values: dict[str, float]) -> None:
        """`values` are the same on every process."""
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        for name, value in values.items():
            exact = torch.tensor(value, dtype=dtype, device=self.device)
            shown = name == self.monitor
            self.log(f"{stage}/{name}", exact, shown, reduce_fx="max", sync_dist=True)

    def setup(self, stage: str) -> None:
        self.network.to(memory_format=best_layout(self.trainer.strategy.root_device))
        if stage == "fit":
            speed_up_gradients(self.network)
            precision = _HALF.get(str(self.trainer.precision).partition("-")[0], "fp32")
            self.update_provenance(precision=precision)
            if self.trainer.world_size > 1:
                prepare_for_ddp(self, self.network)

    def update_provenance(self, **changes: Any) -> None:
        self.network.provenance = self.network.provenance.model_copy(update=changes)

    def as_batch(self, batch: Any) -> Batch:
        """What a loader gave, as the steps take it."""
        if isinstance(batch, UserError):
            raise batch
        if not isinstance(batch, Batch):
            batch = from_torchvision(batch, self.image_size, len(self.classes), self.dense)
        elif (
            len(batch)
            and batch.images is not None
            and not self.dense
            and batch.images.shape[1] != self.image_size
        ):
            raise UserError(
                f"image_size is {batch.images.shape[1]} for the data and {self.image_size} for "
                "the module. Give both the same."
            )
        batch.encode(self.encode)
        return batch

    def _apply_batch_transfer_handler(self, batch: Any, *arguments: Any, **options: Any) -> Any:
        # Not one of the public hooks, which Lightning warns of beside any data module.
        return super()._apply_batch_transfer_handler(self.as_batch(batch), *arguments, **options)

    def configure_optimizers(self) -> Any:
        weights = [
            (weight, self.settings.trunk_rate if name.startswith("network.trunk.") else 1.0)
            for name, weight in self.named_parameters()
            if weight.requires_grad
        ]
        hidden = {
            layer.weight
            for name, layer in self.network.head.named_modules()
            if isinstance(layer, nn.Conv2d)
            and name != "output"
            and not isinstance(layer, FullPrecision)
        }
        optimizer = make_optimizer(self.make_optimizer, weights, hidden, self.trainer)
        scheduler = ProgressScheduler(optimizer, self.schedule, self.trainer)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """The Trainer's limit if it has one, and otherwise the module's."""
        limit = self.gradient_clip_val if gradient_clip_val is None else gradient_clip_val
        # Lightning refuses to clip for a fused optimizer under any mixed precision, but only
        # fp16 has scaled gradients, and there the optimizer is not fused.
        if limit and gradient_clip_algorithm == "value":
            nn.utils.clip_grad_value_(self.parameters(), limit)
        elif limit:
            nn.utils.clip_grad_norm_(self.parameters(), limit)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(header(self.network))
