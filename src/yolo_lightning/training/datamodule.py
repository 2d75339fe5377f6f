"""The loaders of a data set's splits."""

import signal
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import cv2
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Sampler

from yolo_lightning.data.batches import (
    Augment,
    Batch,
    BatchDataset,
    BatchPlan,
    Share,
    TrainingSampler,
    scoring_orders,
)
from yolo_lightning.data.samples import DataSet
from yolo_lightning.errors import UserError
from yolo_lightning.metrics.scoring import SMALL_SPLIT
from yolo_lightning.models.network import Yolo
from yolo_lightning.system.hardware import loader_workers
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.feature_cache import FeatureCache
from yolo_lightning.training.recipe import Recipe

Orders = Sampler[BatchPlan] | Sequence[BatchPlan]


class YoloData(LightningDataModule):
    """The batch size is global: it is divided among processes and accumulated parts."""

    def __init__(
        self, recipe: Recipe, data: DataSet, network: Yolo, folder: RunFolder, cached_views: int
    ) -> None:
        super().__init__()
        self.cached_views = cached_views
        self.recipe, self.data, self.network, self.folder = recipe, data, network, folder
        self.batch_size = recipe.data.batch_size
        self.start = 0, 0  # epoch, and batches of it already done
        self.test_split = "test"

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        recipe, images = self.recipe, len(self.data.splits["train"])
        orders = TrainingSampler(images, self.batch_size, self._share(), recipe.seed, self.start)
        batches = self.batches("train", recipe.augment)
        if self.cached_views:
            return self._cached_loader(batches, orders, self.cached_views, fp32=False)
        return self._loader(batches, orders)

    def val_dataloader(self) -> DataLoader[Any]:
        batches, orders = self.batches("val"), self._scoring_orders("val")
        if self.cached_views:
            return self._cached_loader(batches, orders, 1, self.scored_in_fp32("val"))
        return self._loader(batches, orders)

    def test_dataloader(self) -> DataLoader[Any]:
        return self._loader(self.batches(self.test_split), self._scoring_orders(self.test_split))

    def batches(self, split: str, augment: Augment | None = None) -> BatchDataset:
        architecture = self.network.architecture
        side, encode = architecture.image_size, self.recipe.encoder(architecture)
        return BatchDataset(self.data.splits[split], side, encode, augment, self.folder.scratch)

    def scored_in_fp32(self, split: str) -> bool:
        return len(self.data.splits[split]) <= SMALL_SPLIT

    def on_before_batch_transfer(self, batch: Batch | UserError, dataloader_idx: int) -> Batch:
        if isinstance(batch, UserError):
            raise batch
        return batch

    def _share(self) -> Share:
        assert self.trainer is not None
        trainer = self.trainer
        return Share(trainer.global_rank, trainer.world_size, trainer.accumulate_grad_batches)

    def _scoring_orders(self, split: str) -> list[BatchPlan]:
        return scoring_orders(len(self.data.splits[split]), self.batch_size, self._share())

    def _cached_loader(
        self, batches: BatchDataset, orders: Orders, views: int, fp32: bool
    ) -> DataLoader[Any]:
        compute = partial(self._features, fp32=fp32)
        cache = FeatureCache(batches, views, compute, self.network.feature_shape, self.folder.path)
        return DataLoader(cache, batch_size=None, sampler=orders, generator=torch.Generator())

    @torch.no_grad()
    def _features(self, images: Tensor, fp32: bool) -> Tensor:
        assert self.trainer is not None
        with nullcontext() if fp32 else self.trainer.precision_plugin.forward_context():
            return self.network.features(images.to(self.trainer.strategy.root_device))

    def _loader(self, batches: BatchDataset, orders: Orders) -> DataLoader[Any]:
        assert self.trainer is not None
        device = self.trainer.strategy.root_device
        asked = self.recipe.data.workers
        workers = loader_workers(device) if asked is None else asked
        return DataLoader(
            batches,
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
