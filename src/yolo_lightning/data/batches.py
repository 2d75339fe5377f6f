"""Making a batch from its plan.

All chance is drawn from (seed, epoch, image). So a run does not depend on the number of workers
or processes, and resuming it needs nothing but a position.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import Dataset

from yolo_lightning.boxes import Objects
from yolo_lightning.data.batch import Batch, BatchPlan, Encode
from yolo_lightning.data.crops import Crops
from yolo_lightning.data.samples import Sample
from yolo_lightning.data.shrunk import ShrunkCopies
from yolo_lightning.errors import UserError
from yolo_lightning.framing import input_size, resize, size_of, stack

Labelled = tuple[np.ndarray, np.ndarray, np.ndarray]  # image, boxes in fractions, labels
Augment = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], Labelled]


class BatchDataset(Dataset[Batch | UserError]):
    """Its items are whole batches: with `augment` for training, and without it for scoring.

    With `encode`, a loader's workers make the targets too. With `dense`, images keep their
    proportions.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        side: int,
        encode: Encode | None = None,
        augment: Augment | None = None,
        scratch: Path | None = None,
        dense: bool = False,
    ) -> None:
        if isinstance(augment, Crops) and not dense:
            raise UserError("augment=crops needs model=dense. Other models take augment=paper.")
        self.samples, self.side, self.encode, self.augment = samples, side, encode, augment
        self.dense, self.copies = dense, ShrunkCopies(side, scratch, dense)

    def __getitem__(self, plan: BatchPlan) -> Batch | UserError:
        images, objects, sizes = [], [], []
        for index in plan.indices:
            try:
                image, own = self._with_objects(index, plan.seed)
            except UserError as error:
                return error  # raised in a worker, it would come back wrapped in a traceback
            images.append(image)
            objects.append(own)
            sizes.append((1, 1) if self.augment else self.samples[index].size)
        batch = Batch(plan, torch.from_numpy(stack(images)), objects, sizes)
        if self.dense:
            batch.extents = list(map(size_of, images))
        if self.dense and not self.augment:
            batch.originals = [self.samples[index].read for index in plan.indices]
        if self.encode:
            batch.encode(self.encode)
        return batch

    def labelled(self, index: int, seed: tuple[int, ...]) -> Labelled:
        sample = self.samples[index]
        if self.augment is None:
            return self.copies.for_scoring(sample), *sample.to_learn()
        return self._augmented(index, seed, *sample.to_learn())

    def _with_objects(self, index: int, seed: tuple[int, ...]) -> tuple[np.ndarray, Objects]:
        sample, weights = self.samples[index], None
        if self.augment is None:
            return self.copies.for_scoring(sample), sample.objects
        boxes, labels = sample.to_learn()
        if taught := sample.taught:
            weights = np.append(np.ones(len(labels)), taught.weights)  # type: ignore[arg-type]
            boxes = np.vstack([boxes, taught.boxes / (*sample.size, *sample.size)])
            # Row numbers stand in for the labels, so that each box keeps its weight.
            image, boxes, rows = self._augmented(index, seed, boxes, np.arange(len(boxes)))
            labels, weights = np.append(labels, taught.labels)[rows], weights[rows]
        else:
            image, boxes, labels = self._augmented(index, seed, boxes, labels)
        return image, Objects(boxes, labels, np.zeros(len(labels), bool), weights=weights)

    def _augmented(
        self, index: int, seed: tuple[int, ...], boxes: np.ndarray, labels: np.ndarray
    ) -> Labelled:
        assert self.augment is not None
        sample, rng = self.samples[index], np.random.default_rng([*seed, index])
        image = self.copies.for_training(sample)
        size = input_size(sample.size, self.side, self.dense)
        if isinstance(self.augment, Crops):
            image, boxes, labels = self.augment.crop(image, boxes, labels, self.side, rng)
            size = size_of(image)
        image, boxes, labels = self.augment(image, boxes, labels, rng)
        shuffled = rng.permutation(len(labels))  # so that a shared cell keeps a random object
        return resize(image, size), boxes[shuffled], labels[shuffled]
