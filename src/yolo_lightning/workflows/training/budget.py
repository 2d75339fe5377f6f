"""A dense model's batch and length of training, for the settings that are given as `auto`.

Work is counted in pixels trained on, and not by a clock, so that a run can be repeated.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from lightning import Trainer
from torch.utils.flop_counter import FlopCounterMode

from yolo_lightning.data.samples import Sample
from yolo_lightning.data.statistics import object_sides
from yolo_lightning.models.network import Yolo

WORK = 480e6  # what two CPU cores do within half an hour in fp32
OPERATIONS = 190e3  # for one pixel, in the network that `WORK` was measured with
MAX_SPEED = 8
BF16_GAIN, GPU_GAIN = 2, 20
SCORING = 0.36  # the work of scoring a pixel
VALIDATION_SHARE = 0.04
MIN_CROPS = 600


def choose_batch_size(trainer: Trainer) -> int:
    """A CPU learns most from many small steps, and a GPU would idle on them."""
    each = 4 if trainer.strategy.root_device.type == "cpu" else 16
    return max(each, trainer.accumulate_grad_batches) * trainer.world_size


@torch.no_grad()
def speed_of(network: Yolo) -> float:
    """Against `finetune`'s network, to a power of two. Small layers use a CPU less well."""
    with FlopCounterMode(display=False) as counter:
        network.eval()(network.blank())
    network.train()
    ratio = OPERATIONS * network.probe_side**2 / max(counter.get_total_flops(), 1)
    return min(2.0 ** round(0.8 * math.log2(ratio)), MAX_SPEED)


class Work(NamedTuple):
    splits: dict[str, list[Sample]]
    side: int
    crop: int
    unlabelled: int = 0

    def epochs(self, trainer: Trainer, speed: float = 1) -> int:
        """As many as the data has use for, or else as fit into the budget beside the last scores.

        A faster network has use for more of them, as it learns less from each.
        """
        sides, labelled = object_sides(self.splits["train"])[0], len(self.splits["train"])
        device = trainer.strategy.root_device.type
        gain = GPU_GAIN if device == "cuda" else BF16_GAIN if "16" in str(trainer.precision) else 1
        useful = max(MIN_CROPS * min(gain, 2), 3 * len(sides) / math.sqrt(np.median(sides)))
        work = WORK * gain * speed * trainer.world_size
        scored = 2 * len(self.splits.get("val", ())) + len(self.splits.get("test", ()))
        work = max(work / 2, work - SCORING * scored * self.side**2)
        fitting = int(work / self.crop**2 / (labelled + self.unlabelled) + 0.25)
        return max(1, min(round(useful * max(speed, 1) / labelled), fitting))

    def validation_interval(self) -> int:
        """In epochs, so that validating takes a small share of the time."""
        images = len(self.splits["train"]) + self.unlabelled
        cost = SCORING * len(self.splits.get("val", ())) * self.side**2 / (images * self.crop**2)
        return max(1, math.ceil(cost / VALIDATION_SHARE))
