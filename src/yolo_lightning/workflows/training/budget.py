"""A dense model's batch and length of training, for the settings that are given as `auto`.

Work is counted in pixels trained on, and not by a clock, so that a run can be repeated.
"""

import math

import numpy as np
from lightning import Trainer

from yolo_lightning.data.samples import Sample
from yolo_lightning.data.statistics import object_sides

WORK = 480e6  # what two CPU cores do within half an hour in fp32
BF16_GAIN, GPU_GAIN = 2.5, 20
SCORING = 0.36  # the work of scoring a pixel
VALIDATION_SHARE = 0.04
MIN_CROPS = 600


def choose_batch_size(trainer: Trainer) -> int:
    """A CPU learns most from many small steps, and a GPU would idle on them."""
    each = 4 if trainer.strategy.root_device.type == "cpu" else 16
    return max(each, trainer.accumulate_grad_batches) * trainer.world_size


def choose_epochs(splits: dict[str, list[Sample]], side: int, crop: int, trainer: Trainer) -> int:
    """As many as the data has use for, or else as fit into the budget beside the final scores."""
    sides, images = object_sides(splits["train"])[0], len(splits["train"])
    device = trainer.strategy.root_device.type
    gain = GPU_GAIN if device == "cuda" else BF16_GAIN if "16" in str(trainer.precision) else 1
    useful = max(MIN_CROPS * min(gain, 2), 3 * len(sides) / math.sqrt(np.median(sides)))
    work = WORK * gain * trainer.world_size
    scored = 2 * len(splits.get("val", ())) + len(splits.get("test", ()))
    work = max(work / 2, work - SCORING * scored * side**2)
    return max(1, min(round(useful / images), int(work / crop**2 / images + 0.25)))


def choose_validation_interval(splits: dict[str, list[Sample]], side: int, crop: int) -> int:
    """In epochs, so that validating takes a small share of the time."""
    cost = SCORING * len(splits.get("val", ())) * side**2 / (len(splits["train"]) * crop**2)
    return max(1, math.ceil(cost / VALIDATION_SHARE))
