"""When `last.ckpt` and `best.ckpt` are written, and stopping for a signal without losing work."""

import signal
import time
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from yolo_lightning.errors import DivergedError, Stopped, stop_on_signals
from yolo_lightning.models.checkpoint import read_checkpoint, snapshot, write_checkpoint
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.learner import Learner

MAX_UNSAVED_SECONDS = 600  # within a long epoch
WORK_PER_SAVE = 25  # short epochs skip saves, so that saving takes at most 1/25 of the time


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own saves pass through the temp folder, and hide permission errors."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path), lazy=False)


class Checkpoints(Checkpoint):
    """Saves between two optimizer steps or after an epoch, the places where resuming is exact."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.best: dict[str, Any] | None = None  # the score on validation
        self.unsaved_best: dict[str, Any] | None = None
        self.validated_step = self.saved_step = -1
        self.position = 0, 0  # epoch, and batches of it done
        self.earlier_seconds = self.save_seconds = 0.0
        self.started = self.saved_at = time.monotonic()
        self.signal = 0
        # The file is the authority: it may be newer than last.ckpt.
        if folder.best.exists():
            self.best = read_checkpoint(folder.best).get("val")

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
        self.validated_step = state_dict["validated_step"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.started = self.saved_at = time.monotonic()
        # Lightning's handler exits with status 0, and under DDP broadcasts at a random moment.
        # It restores the previous handlers when it is done.
        signal.signal(signal.SIGTERM, self._note_signal)
        signal.signal(signal.SIGINT, self._note_signal)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            stop_on_signals()  # training is over and saved

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        stop_on_signals()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        # Lightning would skip validation when resuming after an epoch's last batch.
        if not trainer.is_last_batch and (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self.position = trainer.current_epoch, batch_idx + 1
            self._save_if_due(trainer, max(MAX_UNSAVED_SECONDS, WORK_PER_SAVE * self.save_seconds))

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, Learner)
        if trainer.sanity_checking:
            return
        self.validated_step = trainer.global_step
        if self.best is None or module.score[module.headline] >= self.best[module.headline]:
            module.check_weights()
            self.best = module.score
            self._keep_as_best(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.position = trainer.current_epoch + 1, 0
        self._save_if_due(trainer, WORK_PER_SAVE * self.save_seconds)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.saved_step != trainer.global_step:
            self._save(trainer)

    def on_exception(
        self, trainer: Trainer, module: LightningModule, exception: BaseException
    ) -> None:
        if isinstance(exception, DivergedError):
            self._write_best()

    def finish(self, trainer: Trainer, module: Learner) -> None:
        """Leave `best.ckpt` on disk. Without validation it is the final weights."""
        if self.best is None:
            self._keep_as_best(trainer, module)
        self._write_best()
        trainer.strategy.barrier()

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        if number == self.signal == signal.SIGINT:
            raise Stopped(number)  # a second Ctrl-C does not wait
        self.signal = self.signal or number

    def _save_if_due(self, trainer: Trainer, interval: float) -> None:
        stop, due = self.signal, int(time.monotonic() - self.saved_at >= interval)
        if trainer.world_size > 1:
            votes = torch.tensor([stop, due], device=trainer.strategy.root_device)
            torch.distributed.all_reduce(votes, torch.distributed.ReduceOp.MAX)
            stop, due = votes.tolist()
        if stop or due:
            self._save(trainer)
        if stop:
            raise Stopped(stop)

    def _save(self, trainer: Trainer) -> None:
        assert isinstance(trainer.lightning_module, Learner)
        began = time.monotonic()
        trainer.lightning_module.check_weights()
        for logger in trainer.loggers:
            logger.save()
        self._write_best()
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        self.saved_step, self.saved_at = trainer.global_step, time.monotonic()
        self.save_seconds = self.saved_at - began

    def _keep_as_best(self, trainer: Trainer, module: Learner) -> None:
        if trainer.is_global_zero:
            self.unsaved_best = snapshot(module.network) | {
                "global_step": trainer.global_step,
                "val": self.best,
            }

    def _write_best(self) -> None:
        if self.unsaved_best is not None:
            write_checkpoint(self.folder.best, self.unsaved_best)
            self.unsaved_best = None


def saved_position(checkpoint: dict[str, Any]) -> tuple[int, int]:
    """The epoch that a run is in, and the batches of it that are done."""
    epoch, batches = checkpoint["callbacks"][Checkpoints.__name__]["position"]
    return epoch, batches
