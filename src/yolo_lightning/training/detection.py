"""The recipe of `train`: a network learns to detect."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import nn

from yolo_lightning.data.batches import Encode
from yolo_lightning.data.samples import DataSet
from yolo_lightning.data.statistics import lost_to_collisions
from yolo_lightning.errors import UserError
from yolo_lightning.grid import encode
from yolo_lightning.metrics.scoring import Scoring
from yolo_lightning.models.architecture import CLASSIFIER, Architecture
from yolo_lightning.models.network import Yolo
from yolo_lightning.training.autosize import choose_dropped_stages, choose_grid, choose_image_size
from yolo_lightning.training.learner import Learner, Optimisation
from yolo_lightning.training.module import YoloModule
from yolo_lightning.training.recipe import Recipe, Say

FEW_IMAGES = 10_000  # to learn a trunk from


@dataclass(frozen=True)
class Detection(Recipe):
    loss: nn.Module
    metric: Scoring

    def __post_init__(self) -> None:
        model = self.model.model_extra or {}
        if model.get("head") == CLASSIFIER:
            raise UserError("model.head: a classifier detects nothing. The command is pretrain.")
        if getattr(self.loss, "needs_bounded_outputs", False) and not model.get("bounded"):
            raise UserError("This loss takes logarithms of the outputs. Add model.bounded=true.")
        if self.metric.protocol == "coco":
            raise UserError("metric.protocol=coco is for evaluate; train takes voc07 or voc12.")
        super().__post_init__()

    def architecture_settings(self, data: DataSet, say: Say) -> dict[str, Any]:
        settings = super().architecture_settings(data, say)
        if settings.get("grid_size") == "auto":
            settings["grid_size"] = choose_grid(data.splits["train"])
            say(f"Chosen for this data: model.grid_size={settings['grid_size']}")
        if settings["image_size"] == "auto" and isinstance(settings.get("grid_size"), int):
            settings["image_size"] = choose_image_size(settings["grid_size"])
            say(f"Chosen for this grid: data.image_size={settings['image_size']}")
        if settings.get("trunk", {}).get("drop_stages") == "auto":
            dropped = choose_dropped_stages(data.splits["train"])
            settings["trunk"] = settings["trunk"] | {"drop_stages": dropped}
            say(f"Chosen for this data: model.trunk.drop_stages={dropped}")
        return settings

    def encoder(self, architecture: Architecture) -> Encode:
        return partial(encode, grid_size=architecture.grid_size, reach=self.model.reach)

    def learner(self, network: Yolo, optimisation: Optimisation) -> Learner:
        return YoloModule(network, optimisation, self.loss, self.metric)

    def remarks(self, data: DataSet, architecture: Architecture) -> list[str]:
        samples, grid = data.splits["train"], architecture.grid_size
        lost = lost_to_collisions(samples, grid)
        lines = [f"Grid: {grid}×{grid} ({lost:.1%} of training objects are lost to a shared cell)"]
        if self.from_scratch and len(samples) < FEW_IMAGES and samples[0].path:
            lines.append(
                f"Note: {len(samples):,} images are few to train on from random weights. "
                "experiment=finetune starts from ImageNet's, and does far better."
            )
        return lines
