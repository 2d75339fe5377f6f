"""Training a head on a frozen trunk's features, each of which is computed once.

The trunk is nearly all of a step's work. So every image gets a few augmented views instead of a new
one each epoch, and from the second round of them on only the head runs.
"""

import numpy as np
import psutil
import torch
from lightning import Trainer
from torch import Tensor
from torch.utils.data import Dataset

from yolo_lightning.data.batches import Batch, Batches, Order
from yolo_lightning.errors import UserError
from yolo_lightning.models.network import Yolo

_STORED = torch.bfloat16  # half the memory, and unlike fp16 no feature is too large for it


class FeatureCache(Dataset[Batch | UserError]):
    """Fills orders with features in place of images. An epoch uses view `epoch % views`."""

    def __init__(self, batches: Batches, views: int, network: Yolo, trainer: Trainer) -> None:
        self.batches, self.views, self.network, self.trainer = batches, views, network, trainer
        channels, height, width = network.feature_shape
        shape = torch.Size([views, len(batches.samples), height, width, channels])
        needed = shape.numel() * _STORED.itemsize * trainer.num_devices
        if needed > (free := psutil.virtual_memory().available):
            raise UserError(
                f"model.cached_views={views} needs {needed / 1e9:.1f} GB of memory, and "
                f"{free / 1e9:.1f} GB are free. Lower it, or set it to 0 to keep nothing."
            )
        self.features = torch.empty(shape, dtype=_STORED)
        self.targets: dict[tuple[int, int], np.ndarray] = {}

    def __getitem__(self, order: Order) -> Batch | UserError:
        seed, epoch = order.seed
        view = epoch % self.views
        for index in order.indices:
            if (view, index) not in self.targets:
                # Alone, because rounding depends on the batch, and a resumed run has other gaps.
                alone = self.batches[Order([index], (seed, view))]
                if isinstance(alone, UserError):
                    return alone
                self.features[view, index] = self._features(alone.images)[0].permute(1, 2, 0)
                self.targets[view, index] = alone.targets[0].numpy()
        features = self.features[view, order.indices].permute(0, 3, 1, 2)
        targets = np.array([self.targets[view, index] for index in order.indices])
        return Batch(order, features, torch.from_numpy(targets))

    @torch.no_grad()
    def _features(self, images: Tensor) -> Tensor:
        with self.trainer.precision_plugin.forward_context():
            return self.network.features(images.to(self.trainer.strategy.root_device))
