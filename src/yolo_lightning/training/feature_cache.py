"""Training a head on a frozen trunk's features, each of which is computed once.

The trunk is nearly all of a step's work. So every image gets a few augmented views instead of a new
one each epoch, and from the second round of them on only the head runs.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from yolo_lightning.data.batch import Batch, BatchPlan
from yolo_lightning.data.batches import BatchDataset
from yolo_lightning.data.samplers import Share
from yolo_lightning.errors import UserError
from yolo_lightning.training.means import from_all_processes

# Half the room, and unlike fp16 no feature is too large for it.
VIEW_DTYPE = torch.bfloat16
# Images are computed in fixed groups: rounding depends on the batch, and a resumed run, which
# starts with an empty cache, must get the same features.
GROUP = 4


class FeatureCache(Dataset[Batch | UserError]):
    """Makes batches with features in place of images. An epoch uses view `epoch % views`.

    `compute` turns images into features of `shape`. They are kept in a nameless file in `folder`,
    which the system holds in memory as far as there is room.
    """

    def __init__(
        self,
        batches: BatchDataset,
        views: int,
        compute: Callable[[Tensor], Tensor],
        shape: tuple[int, ...],
        folder: Path,
    ) -> None:
        self.batches, self.views, self.compute = batches, views, compute
        dtype = VIEW_DTYPE if batches.augment else torch.float32  # unrounded for scoring
        channels, height, width = shape
        whole = torch.Size([views, len(batches.samples), height, width, channels])
        needed = whole.numel() * dtype.itemsize
        folder = next(each for each in (folder, *folder.parents) if each.exists())
        if needed > (free := shutil.disk_usage(folder).free):
            raise UserError(
                f"model.cached_views needs {needed / 1e9:.1f} GB in {folder}, and "
                f"{free / 1e9:.1f} GB are free. Lower it, or set it to 0 to keep nothing."
            )
        with tempfile.TemporaryFile(dir=folder) as file:
            if hasattr(os, "posix_fallocate"):  # or a disk that others fill kills the process
                os.posix_fallocate(file.fileno(), 0, needed)
            raw = np.memmap(file, np.uint8, "w+", shape=needed)
        self.features = torch.from_numpy(raw).view(dtype).view(whole)
        # In one block: small ones that live among the trunk's large ones fragment the heap.
        assert batches.encode is not None
        target = batches.encode(*batches.samples[0].to_learn())
        self.targets = np.empty((*whole[:2], *target.shape), target.dtype)
        self.done = np.zeros(whole[:2], bool)

    def __getitem__(self, plan: BatchPlan) -> Batch | UserError:
        seed, epoch = plan.seed or (0, 0)
        view, rows = epoch % self.views, np.array(plan.indices, np.int64)
        if not self.done[view].all() and (error := self._fill(seed, view, rows)):
            return error
        samples = [] if self.batches.augment else [self.batches.samples[row] for row in rows]
        return Batch(
            plan,
            objects=[sample.objects for sample in samples],
            sizes=[sample.size for sample in samples],
            targets=torch.from_numpy(self.targets[view, rows]),
            features=self.features[view]
            .index_select(0, torch.from_numpy(rows))
            .permute(0, 3, 1, 2),
        )

    def _fill(self, seed: int, view: int, rows: np.ndarray) -> UserError | None:
        """Processes divide what any of them lacks for this step, and all keep all of it."""
        lacking = (rows[~self.done[view, rows]] // GROUP * GROUP).tolist()
        firsts, share = sorted(set(chain(*from_all_processes(lacking)))), Share.current()
        for start in range(0, len(firsts), share.world_size):
            groups = [
                slice(first, first + GROUP) for first in firsts[start : start + share.world_size]
            ]
            mine = (
                self._compute(seed, view, groups[share.rank]) if share.rank < len(groups) else None
            )
            for group, made in zip(groups, from_all_processes(mine), strict=False):
                if not isinstance(made, tuple):
                    return made
                self.features[view, group], self.targets[view, group] = made
                self.done[view, group] = True
        return None

    def _compute(self, seed: int, view: int, group: slice) -> tuple[Tensor, np.ndarray] | UserError:
        made = self.batches[BatchPlan([*range(self.done.shape[1])[group]], (seed, view))]
        if isinstance(made, UserError):
            return made
        assert made.images is not None and made.targets is not None
        features = self.compute(made.images).permute(0, 2, 3, 1)
        return features.to("cpu", self.features.dtype), made.targets.numpy()
