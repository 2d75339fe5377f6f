"""Everything that a training is made from, and the network that it starts with."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict
from torch import nn
from torch.optim import Optimizer

from yolo_lightning.data.batches import Augment
from yolo_lightning.data.samples import DataSet
from yolo_lightning.data.source import DataSource
from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.metrics.scoring import Scoring
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.transfer import transfer
from yolo_lightning.training.dashboard import Dashboard


class ModelSettings(BaseModel):
    """Whatever else is given goes to the `Architecture`."""

    model_config = ConfigDict(frozen=True, extra="allow")

    pretrained: bool = False
    freeze: bool = False


@dataclass(frozen=True)
class Recipe:
    model: ModelSettings
    data: DataSource
    loss: nn.Module
    optimizer: Callable[..., Optimizer]
    schedule: Callable[[float], float]
    augment: Augment
    metric: Scoring
    logger: Dashboard
    trainer: dict[str, Any]
    seed: int
    init_from: Path | None
    allow_scratch: bool

    def __post_init__(self) -> None:
        if self.metric.protocol == "coco":
            raise UserError("metric.protocol=coco is for evaluate; train takes voc07 or voc12.")
        try:
            self.optimizer([nn.Parameter()])
        except (TypeError, ValueError) as error:
            settings = getattr(self.optimizer, "keywords", {})
            raise UserError(f"optimizer: {error} (given {settings}).") from error
        if self.model.pretrained or self.init_from:
            return
        if not self.allow_scratch:
            raise UserError(
                "This recipe starts from a pretrained trunk. Give one with init_from=WEIGHTS, "
                "or train from random weights with allow_scratch=true."
            )
        if self.model.freeze:
            raise UserError("model.freeze would keep random weights. Give some with init_from=.")

    def initial_network(self, data: DataSet, say: Callable[[str], None]) -> Yolo:
        with naming_settings("model"):
            architecture = Architecture(
                **self.model.model_extra or {},
                classes=data.classes,
                image_size=self.data.image_size,
                trained_on=tuple(sorted({each.mark for each in data.splits["train"]})[:16]),
            )
            network = Yolo(architecture, pretrained=self.model.pretrained and not self.init_from)
        if self.init_from:
            source = load_network(self.init_from, trunk_will_do=True)
            try:
                say(f"init_from {self.init_from}: {transfer(source, network)}")
            except UserError as error:
                raise UserError(f"init_from {self.init_from}: {error}") from error
        return network.train()
