"""The loaders of a data set's splits."""

import signal
from collections.abc import Sequence
from typing import Any

import cv2
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Sampler

from yolo_lightning.data.batches import (
    Augment,
    Batch,
    Batches,
    Order,
    Share,
    TrainingOrders,
    scoring_orders,
)
from yolo_lightning.data.samples import DataSet
from yolo_lightning.errors import UserError
from yolo_lightning.hardware import loader_workers
from yolo_lightning.models.architecture import Architecture


class YoloData(LightningDataModule):
    """`batch_size` is global: it is divided among processes and accumulated parts."""

    def __init__(
        self,
        data: DataSet,
        architecture: Architecture,
        augment: Augment,
        batch_size: int,
        seed: int,
        workers: int | None = None,
    ) -> None:
        super().__init__()
        self.data, self.architecture, self.augment = data, architecture, augment
        self.batch_size, self.seed, self.workers = batch_size, seed, workers
        self.start = 0, 0  # epoch, and batches of it already done
        self.test_split = "test"

    def train_dataloader(self) -> DataLoader[Any]:
        images = len(self.data.splits["train"])
        orders = TrainingOrders(images, self.batch_size, self._share(), self.seed, self.start)
        return self._loader("train", orders, self.augment)

    def val_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader("val")

    def test_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader(self.test_split)

    def on_before_batch_transfer(self, batch: Batch | UserError, dataloader_idx: int) -> Batch:
        if isinstance(batch, UserError):
            raise batch
        return batch

    def _share(self) -> Share:
        assert self.trainer is not None
        trainer = self.trainer
        return Share(trainer.global_rank, trainer.world_size, trainer.accumulate_grad_batches)

    def _scoring_loader(self, split: str) -> DataLoader[Any]:
        images = len(self.data.splits[split])
        return self._loader(split, scoring_orders(images, self.batch_size, self._share()))

    def _loader(
        self, split: str, orders: Sampler[Order] | Sequence[Order], augment: Augment | None = None
    ) -> DataLoader[Any]:
        assert self.trainer is not None
        device = self.trainer.strategy.root_device
        workers = loader_workers(device) if self.workers is None else self.workers
        side, grid_size = self.architecture.image_size, self.architecture.grid_size
        return DataLoader(
            Batches(self.data.splits[split], side, grid_size, augment),
            batch_size=None,
            sampler=orders,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=device.type == "cuda",
            worker_init_fn=_prepare_worker,
            generator=torch.Generator(),  # or starting an epoch draws from the global one
        )


def _prepare_worker(worker: int) -> None:
    cv2.setNumThreads(0)
    # Terminals and schedulers signal every process. Training needs its workers until it has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
