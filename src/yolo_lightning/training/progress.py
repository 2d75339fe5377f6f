"""What a run shows while it trains: one bar, and a line an epoch."""

import time
from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from yolo_lightning.training.learner import Learner


class Progress(Callback):
    """Also records the throughput. `label` tells apart jobs that share a terminal."""

    def __init__(self, label: str = "", bar: bool = True) -> None:
        self.label, self.show_bar = label, bar
        self.bar: tqdm[Any] = tqdm(disable=True)
        self.images, self.seconds, self.since = 0.0, 0.0, 0.0

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar = tqdm(
            total=trainer.estimated_stepping_batches,
            initial=trainer.global_step,
            unit="step",
            leave=False,
            dynamic_ncols=True,
            disable=None if self.show_bar and trainer.is_global_zero else True,  # None: if a tty
        )
        self._restart_clock(trainer, module)

    def _restart_clock(self, trainer: Trainer, module: LightningModule) -> None:
        self.since = time.perf_counter()

    on_train_epoch_start = on_validation_end = _restart_clock  # type: ignore[assignment]

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        now = time.perf_counter()
        self.images += len(batch) / batch.order.weight * trainer.world_size
        self.seconds, self.since = self.seconds + now - self.since, now
        if not self.bar.disable:
            self.bar.set_description(f"epoch {trainer.current_epoch + 1}", refresh=False)
            self.bar.set_postfix_str(_status(module), refresh=False)
            self.bar.update(trainer.global_step - self.bar.n)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, Learner)
        if not self.images:
            return
        speed = self.images / self.seconds
        self.images = self.seconds = 0.0
        module.record({"images_per_second": speed})
        if trainer.is_global_zero:
            epoch = f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}"
            tqdm.write(f"{self.label}{epoch}  {_status(module)}  {speed:.1f} images/s")

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()

    def on_exception(
        self, trainer: Trainer, module: LightningModule, exception: BaseException
    ) -> None:
        self.bar.close()


def _status(module: LightningModule) -> str:
    assert isinstance(module, Learner)
    names = {"step/loss": "loss", f"val/{module.headline}": f"val {module.headline_title}"}
    known = module.latest
    return "  ".join(f"{name} {known[key]:.3f}" for key, name in names.items() if key in known)
