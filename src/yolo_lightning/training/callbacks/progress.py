"""What a run shows while it trains: one bar, and a line for some of its epochs."""

import sys
import time
from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.callbacks.checkpoints import Checkpoints
from yolo_lightning.training.optimisation import share_done

LINES = 20  # at most, however many epochs there are


class Progress(Callback):
    """Also logs the throughput. `label` tells apart jobs that share a terminal."""

    def __init__(self, label: str = "", bar: bool = True) -> None:
        self.label, self.show_bar = label, bar
        self.bar: tqdm[Any] = tqdm(disable=True)
        self.images, self.seconds, self.since = 0.0, 0.0, 0.0
        self.began = 0.0, 0.0  # a recent time, and the share of the run that was done by then
        self.loss = self.validation = ""
        self.lines = -1

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.began = time.perf_counter(), share_done(trainer)
        self.bar = tqdm(
            total=1,
            initial=self.began[1],
            bar_format="{desc}{percentage:3.0f}%|{bar}| {elapsed}{postfix}",
            leave=False,
            dynamic_ncols=True,
            miniters=0,
            disable=None if self.show_bar and trainer.is_global_zero else True,  # None: if a tty
        )
        self.since = time.perf_counter()

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.since, self.validation = time.perf_counter(), ""

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, BaseModule)
        self.since = time.perf_counter()
        if module.score and not trainer.sanity_checking:
            self.validation = f"val {module.monitor_title} {module.score[module.monitor]:.3f}"

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        now = time.perf_counter()
        self.images += len(batch) / batch.plan.weight * trainer.world_size
        self.seconds, self.since = self.seconds + now - self.since, now
        logged = trainer.global_step % trainer.log_every_n_steps == 0  # type: ignore[attr-defined]
        if logged or trainer.is_last_batch:
            latest = trainer.callback_metrics
            step: dict[str, float] = {
                name: float(latest[name]) for name in ("step/loss", "lr") if name in latest
            }
            if trainer.is_last_batch and not logged:
                _log(trainer, step)  # so that even a short epoch has them
            self.loss = f"loss {step['step/loss']:.3f}" if "step/loss" in step else ""
        if not self.bar.disable:
            share = share_done(trainer)
            self.bar.set_description(f"epoch {trainer.current_epoch + 1}", refresh=False)
            self.bar.set_postfix_str(self._status(trainer, share), refresh=False)
            self.bar.update(share - self.bar.n)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not self.images:
            return
        speed, share = self.images / self.seconds, share_done(trainer)
        self.images = self.seconds = 0.0
        _log(trainer, {"images_per_second": speed})
        if (loss := trainer.callback_metrics.get("train/loss")) is not None:
            self.loss = f"loss {float(loss):.3f}"
        if trainer.is_global_zero and (int(share * LINES) > self.lines or trainer.should_stop):
            self.lines = int(share * LINES)
            total = f"/{trainer.max_epochs}" * ((trainer.max_epochs or 0) > 0)
            status = self._status(trainer, share, self.validation, f"{speed:.1f} images/s")
            tqdm.write(f"{self.label}epoch {trainer.current_epoch + 1}{total}  {status}")
            sys.stdout.flush()
            self.began = time.perf_counter(), share

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()

    def on_exception(
        self, trainer: Trainer, module: LightningModule, exception: BaseException
    ) -> None:
        self.bar.close()

    def _status(self, trainer: Trainer, share: float, validation: str = "", speed: str = "") -> str:
        parts = [self.loss, validation, _best(trainer), speed]
        if self.began[1] < share < 1:
            pace = (time.perf_counter() - self.began[0]) / (share - self.began[1])
            # Once its views are cached, a run is many times as fast.
            views = getattr(trainer.datamodule, "cached_views", 0)  # type: ignore[attr-defined]
            under = "under " * (trainer.current_epoch < views)
            parts.append(f"{under}{tqdm.format_interval(pace * (1 - share))} left")
        return "  ".join(filter(None, parts))


def _best(trainer: Trainer) -> str:
    module = trainer.lightning_module
    assert isinstance(module, BaseModule)
    for keeper in trainer.checkpoint_callbacks:
        if isinstance(keeper, Checkpoints) and keeper.best:
            epoch = "" if keeper.best_epoch is None else f" (epoch {keeper.best_epoch + 1})"
            return f"best {keeper.best[module.monitor]:.3f}{epoch}"
    return ""


def _log(trainer: Trainer, values: dict[str, float]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics({"epoch": trainer.current_epoch, **values}, trainer.global_step)
