"""When `last.ckpt` and `best.ckpt` are written, and stopping and resuming without losing work."""

import os
import time
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from yolo_lightning.errors import DivergedError, Stopped, UserError
from yolo_lightning.models.checkpoint import copied, header, read_checkpoint, write_checkpoint
from yolo_lightning.system.files import write_text
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.system.signals import StopRequest, handle_signals, stop_at_once
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.callbacks.divergence import check_weights
from yolo_lightning.training.datamodule import YoloDataModule
from yolo_lightning.training.loggers.metrics_csv import MetricsCsv
from yolo_lightning.training.optimisation import ProgressScheduler

MAX_UNSAVED_SECONDS = 600  # within a long epoch
WORK_PER_SAVE = 25  # short epochs skip saves, so that saving takes at most 1/25 of the time


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own saves pass through the temp folder, and hide permission errors."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path), lazy=False)


class Checkpoints(Checkpoint):
    """Keeps `checkpoints/last.ckpt` and `best.ckpt` in `folder`, also when a signal ends the run.

    It saves between two optimizer steps or after an epoch, the places where resuming is exact.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = RunFolder(Path(folder))
        self.best: dict[str, Any] | None = None  # the score on validation
        self.best_epoch: int | None = None
        self.validated_step = self.saved_step = -1
        self.position = 0, 0  # epoch, and batches of it done
        self.earlier_seconds = self.save_seconds = 0.0
        self.started = self.saved_at = time.monotonic()
        self._stop = StopRequest()
        self._validating_final = False
        self._scored_weights: dict[str, Any] = {}
        self._unsaved_best: dict[str, Any] | None = None

    @property
    def seconds(self) -> float:
        """Time spent training, over all the times that the run was started."""
        return self.earlier_seconds + time.monotonic() - self.started

    def state_dict(self) -> dict[str, Any]:
        return {
            "position": list(self.position),
            "seconds": self.seconds,
            "validated_step": self.validated_step,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.position = tuple(state_dict["position"])
        self.earlier_seconds = state_dict["seconds"]
        if self.folder.best.exists():  # the file is the authority: it may be newer than last.ckpt
            best = read_checkpoint(self.folder.best)
            self.best, self.best_epoch = best.get("val"), best.get("epoch")
            self.validated_step = state_dict["validated_step"]

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        assert isinstance(module, BaseModule)
        checkpoint.update(header(module.network))  # a subclass may have replaced the module's hook

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._stop = StopRequest()
        if not trainer.ckpt_path and holds_a_model(self.folder):
            raise UserError(f"{self.folder.path} holds a model already. Resume it with ckpt_path=.")
        data = trainer.datamodule  # type: ignore[attr-defined]
        if trainer.ckpt_path and isinstance(data, YoloDataModule):
            data.start = self.position

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.started = self.saved_at = time.monotonic()
        # Lightning's handler exits with status 0, and under DDP broadcasts at a random moment.
        # It restores the previous handlers when it is done.
        handle_signals(self._stop)
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ProgressScheduler):
                config.scheduler.refresh()

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        # Dropout is a function of the position, so it has no state to restore.
        seed = batch.plan.seed or (int(os.environ.get("PL_GLOBAL_SEED", 0)), trainer.current_epoch)
        position = np.random.SeedSequence([*seed, batch_idx, trainer.global_rank, 1])
        # torch.manual_seed is slow: it records a stack trace for each kind of device not in use.
        number = position.generate_state(1).item()
        torch.default_generator.manual_seed(number)
        if module.device.type != "cpu":
            getattr(torch, module.device.type, torch).manual_seed(number)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        # Lightning would skip validation when resuming after an epoch's last batch.
        if not trainer.is_last_batch and (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self.position = trainer.current_epoch, batch_idx + 1
            self._save_if_due(trainer, max(MAX_UNSAVED_SECONDS, WORK_PER_SAVE * self.save_seconds))

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, BaseModule)
        module.score = {}
        if trainer.state.fn != "fit":
            handle_signals(stop_at_once)  # training is over and saved

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        handle_signals(stop_at_once)

    def on_validation_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, batch_idx: int, *_: Any
    ) -> None:
        # Now, because weight averaging has put the others back by the time the score is known.
        if batch_idx == 0 and trainer.is_global_zero and self._is_candidate(trainer):
            self._scored_weights = copied(module.state_dict())

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, BaseModule)
        if not self._is_candidate(trainer):
            return
        if not module.score:
            raise UserError(f"{type(module).__name__}.on_validation_epoch_end must call super().")
        self.validated_step = trainer.global_step
        weights, self._scored_weights = self._scored_weights, {}
        if self.best is None or module.score[module.monitor] >= self.best[module.monitor]:
            check_weights(trainer)
            self.best = module.score
            self._keep_as_best(trainer, weights)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.position = trainer.current_epoch + 1, 0
        # The last save comes before weight averaging replaces the weights that were trained.
        final = self.position[0] == trainer.max_epochs or trainer.should_stop
        self._save_if_due(trainer, 0 if final else WORK_PER_SAVE * self.save_seconds)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.best is None:  # without validation, the best are the final weights
            self._keep_as_best(trainer, copied(module.state_dict()))
        if self.saved_step != trainer.global_step:
            self._save(trainer)
        self._write_best()

    def on_exception(
        self, trainer: Trainer, module: LightningModule, exception: BaseException
    ) -> None:
        if isinstance(exception, DivergedError):
            self._write_best()

    def validate_final_weights(self, trainer: Trainer, data: YoloDataModule) -> None:
        """After `fit`, so that they stand as a candidate however the run came to end."""
        if trainer.limit_val_batches and self.validated_step != trainer.global_step:
            self._validating_final = True
            trainer.validate(trainer.lightning_module, data, verbose=False)
            self._validating_final = False
            self._write_best()
        trainer.strategy.barrier()

    def _is_candidate(self, trainer: Trainer) -> bool:
        """A later `trainer.validate` may be on other data."""
        return (trainer.state.fn == "fit" or self._validating_final) and not trainer.sanity_checking

    def _write_best(self) -> None:
        if self._unsaved_best is not None:
            write_checkpoint(self.folder.best, self._unsaved_best)
            self._unsaved_best = None

    def _save_if_due(self, trainer: Trainer, interval: float) -> None:
        stop, due = self._stop.signal, int(time.monotonic() - self.saved_at >= interval)
        if trainer.world_size > 1:
            votes = torch.tensor([stop, due], device=trainer.strategy.root_device)
            torch.distributed.all_reduce(votes, torch.distributed.ReduceOp.MAX)
            stop, due = votes.tolist()
        if stop or due:
            if self.position[1] == 0:
                _log_epoch_now(trainer)
            self._save(trainer)
        if stop:
            raise Stopped(stop)

    def _save(self, trainer: Trainer) -> None:
        began = time.monotonic()
        check_weights(trainer)
        for logger in trainer.loggers:
            if isinstance(logger, MetricsCsv):
                logger.finalize("running")
        if trainer.is_global_zero and not self.folder.last.exists():
            write_text(_first_save(self.folder), "")
        self._write_best()
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        if trainer.is_global_zero:
            _first_save(self.folder).unlink(missing_ok=True)
        self.saved_step, self.saved_at = trainer.global_step, time.monotonic()
        self.save_seconds = self.saved_at - began

    def _keep_as_best(self, trainer: Trainer, weights: dict[str, Any]) -> None:
        module = trainer.lightning_module
        assert isinstance(module, BaseModule)
        self.best_epoch = trainer.current_epoch - (trainer.state.fn != "fit" or self.best is None)
        if trainer.is_global_zero:
            self._unsaved_best = header(module.network) | {
                "state_dict": weights,
                "hyper_parameters": dict(module.hparams),
                "pytorch-lightning_version": lightning.__version__,
                "epoch": self.best_epoch,
                "global_step": trainer.global_step,
                "val": self.best,
            }


def holds_a_model(folder: RunFolder) -> bool:
    """Whether a new start would overwrite one. A crash during the first save leaves none."""
    return folder.last.exists() or (folder.best.exists() and not _first_save(folder).exists())


def saved_position(checkpoint: dict[str, Any]) -> tuple[int, int]:
    """The epoch that a run is in, and the batches of it that are done."""
    epoch, batches = checkpoint["callbacks"][Checkpoints.__name__]["position"]
    return epoch, batches


def _first_save(folder: RunFolder) -> Path:
    return folder.last.with_name(".first-save")


def _log_epoch_now(trainer: Trainer) -> None:
    """Lightning would do it after the callbacks, and a checkpoint must not be ahead of the logs."""
    trainer.callback_metrics  # noqa: B018 - reading them keeps them for the callbacks that follow
    trainer._logger_connector.update_train_epoch_metrics()
