"""What the user should know before a run, and after one that has learnt next to nothing."""

import numpy as np
import psutil
from lightning import Trainer

from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.data.statistics import describe, lost_to_collisions, typical_sizes
from yolo_lightning.dense_grid import CELL
from yolo_lightning.errors import UserError
from yolo_lightning.framing import TILE
from yolo_lightning.inference.search import LARGE_OBJECT, LARGER
from yolo_lightning.reporting.curves import series
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.module import YoloModule

FEW_IMAGES = 10_000  # to learn a trunk from
FEW_STEPS = 300
NEAR_ZERO = 0.05  # mAP


def count_parameters(module: BaseModule) -> int:
    return sum(parameter.numel() for parameter in module.network.parameters())


def introduction(
    data: DataSet, module: BaseModule, trainer: Trainer, from_scratch: bool
) -> list[str]:
    lines = [
        *describe(data),
        f"Model: {count_parameters(module):,} parameters, {module.image_size} px",
    ]
    if isinstance(module, YoloModule):
        samples, grid = data.splits["train"], module.network.architecture.grid_size
        if module.dense:
            lines.append(_framing(samples, module.image_size))
        else:
            lost = lost_to_collisions(samples, grid)
            lines.append(
                f"Grid: {grid}×{grid} ({lost:.1%} of training objects are lost to a shared cell)"
            )
        if from_scratch and len(samples) < FEW_IMAGES and samples[0].path:
            lines.append(
                f"Note: {len(samples):,} images are few to train on from random weights. "
                "experiment=finetune starts from ImageNet's, and does far better."
            )
    device = trainer.strategy.root_device.type
    return [*lines, f"Device: {trainer.world_size} × {device}, {trainer.precision}"]


def _framing(samples: list[Sample], side: int) -> str:
    sizes = typical_sizes(samples)
    text = f"Grid: cells of {CELL} px. Images keep their proportions, and are detected "
    if side > TILE:
        return text + "in tiles"
    if (sizes["typical_object"] or 1) >= LARGE_OBJECT:
        return text + "whole"
    pixels = (LARGER * (sizes["largest_image"] or 0)) ** 2
    return text + f"whole; above {pixels / 1e6:.2g} megapixels, in tiles if that finds more"


def require_memory(module: BaseModule, trainer: Trainer, batch_size: int) -> None:
    """On a CPU, too large a batch raises no error: the system kills some process."""
    if trainer.strategy.root_device.type != "cpu" or module.settings.freeze:
        return
    images = batch_size / trainer.num_nodes / trainer.accumulate_grad_batches
    width = 2 if "16" in str(trainer.precision) else 4
    # A lower bound: weights and their gradients, and the outputs of the trunk's convolutions.
    needed = 8 * count_parameters(module) + width * images * module.network.activations
    if needed > (memory := psutil.virtual_memory().total):
        raise UserError(
            f"A batch needs at least {needed / 1e9:.0f} GB of memory, and there are "
            f"{memory / 1e9:.0f}. Lower data.image_size or data.batch_size, or raise "
            "trainer.accumulate_grad_batches."
        )


def diagnose(data: DataSet, module: BaseModule, steps: int, folder: RunFolder) -> list[str]:
    """Possible causes of a score near 0."""
    samples, causes = data.splits["train"], []
    if steps < FEW_STEPS:
        causes.append(
            f"The run had only {steps} optimizer steps, and a detector needs hundreds. "
            "Raise trainer.max_epochs, or lower data.batch_size."
        )
    losses = series(folder.read_metrics(), "train/loss")[1]
    if len(losses) > 1 and losses[-1] > 0.9 * losses[0]:
        causes.append(
            f"The training loss hardly fell, from {losses[0]:.3g} to {losses[-1]:.3g}. "
            "Try another optimizer.lr."
        )
    boxes, labels = map(np.concatenate, zip(*(each.to_learn() for each in samples), strict=True))
    if unseen := [data.classes[n] for n in np.setdiff1d(range(len(data.classes)), labels)]:
        causes.append(f"These classes have no training boxes: {', '.join(unseen[:10])}.")
    side = np.median(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))) * module.image_size
    if side < 8:
        causes.append(f"The typical object is {side:.0f} px in the input. Raise data.image_size.")
    lost = lost_to_collisions(samples, module.network.architecture.grid_size)
    if lost > 0.3 and not module.dense:
        causes.append(f"{lost:.0%} of objects are lost to a shared cell. Raise model.grid_size.")
    return [*causes, "check_data draws the labels, and debug=overfit tries to learn one batch."]
