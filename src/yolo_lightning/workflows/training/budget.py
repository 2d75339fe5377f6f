"""A dense model's input size and length of training, for the settings that are given as `auto`.

Work is counted in pixels trained on, and not by a clock, so that a run can be repeated.
"""

import math
from collections.abc import Sequence

import numpy as np
from lightning import Trainer

from yolo_lightning.data.samples import Sample
from yolo_lightning.data.statistics import object_sides, typical_sizes
from yolo_lightning.framing import MAX_SIDE, STEP

TYPICAL_OBJECT, SMALLEST_CLASS = 44, 26  # the median object's side that is aimed at, in pixels
MIN_SIDE = 192
MAX_ENLARGEMENT = 1.5

WORK = 480e6  # what two CPU cores do within half an hour in fp32
BF16_GAIN, GPU_GAIN = 2.5, 20
SCORING = 0.36  # the work of scoring a pixel
VALIDATION_SHARE = 0.04
MIN_CROPS = 600


def choose_image_size(samples: Sequence[Sample]) -> int:
    """Just large enough for the objects: the smaller the input, the more of them a crop holds."""
    sides, labels = object_sides(samples)
    medians = [np.median(sides[labels == label]) for label in np.unique(labels)]
    # With many classes, a rare one does not decide for all.
    small = np.percentile(medians, 10, method="lower")
    wanted = max(TYPICAL_OBJECT / np.median(sides), SMALLEST_CLASS / small)
    most = min(MAX_ENLARGEMENT * (typical_sizes(samples)["typical_image"] or 0), MAX_SIDE)
    return round(max(min(wanted, most), MIN_SIDE) / STEP) * STEP


def choose_batch_size(trainer: Trainer) -> int:
    """A CPU learns most from many small steps, and a GPU would idle on them."""
    each = 4 if trainer.strategy.root_device.type == "cpu" else 16
    return max(each, trainer.accumulate_grad_batches) * trainer.world_size


def choose_epochs(splits: dict[str, list[Sample]], side: int, crop: int, trainer: Trainer) -> int:
    """As many as the data has use for, or else as fit into the budget beside the final scores."""
    sides, images = object_sides(splits["train"])[0], len(splits["train"])
    useful = max(MIN_CROPS, 3 * len(sides) / math.sqrt(np.median(sides)))
    work = WORK * trainer.world_size
    if trainer.strategy.root_device.type != "cpu":
        work *= GPU_GAIN if trainer.strategy.root_device.type == "cuda" else BF16_GAIN
    elif "bf16" in str(trainer.precision):
        work *= BF16_GAIN
    scored = 2 * len(splits.get("val", ())) + len(splits.get("test", ()))
    work = max(work / 2, work - SCORING * scored * side**2)
    return max(1, min(round(useful / images), int(work / crop**2 / images + 0.25)))


def choose_validation_interval(splits: dict[str, list[Sample]], side: int, crop: int) -> int:
    """In epochs, so that validating takes a small share of the time."""
    cost = SCORING * len(splits.get("val", ())) * side**2 / (len(splits["train"]) * crop**2)
    return max(1, math.ceil(cost / VALIDATION_SHARE))
