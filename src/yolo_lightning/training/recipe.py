"""Everything that a training is made from, and the network that it starts with."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt
from torch import nn
from torch.optim import Optimizer

from yolo_lightning.data.batches import Augment, Encode
from yolo_lightning.data.samples import DataSet
from yolo_lightning.data.source import DataSource
from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.transfer import transfer
from yolo_lightning.system.run_folder import model_file
from yolo_lightning.training.dashboard import Dashboard
from yolo_lightning.training.learner import Learner, Optimisation

Say = Callable[[str], None]


class ModelSettings(BaseModel):
    """Whatever else is given goes to the `Architecture`."""

    model_config = ConfigDict(frozen=True, extra="allow")

    pretrained: bool = False
    freeze: Annotated[float, Field(ge=0, le=1)] = 0  # a share of the trunk; true is all of it
    trunk_rate: NonNegativeFloat = 1  # its share of the learning rate
    cached_views: NonNegativeInt | Literal["auto"] = 0  # see `feature_cache.py`
    reach: Annotated[float, Field(ge=0, le=4)] = 0  # see `grid.encode`


@dataclass(frozen=True)
class Recipe(ABC):
    model: ModelSettings
    data: DataSource
    optimizer: Callable[..., Optimizer]
    schedule: Callable[[float], float]
    augment: Augment
    logger: Dashboard
    trainer: dict[str, Any]
    seed: int
    init_from: Path | None
    allow_scratch: bool

    def __post_init__(self) -> None:
        try:
            self.optimizer([nn.Parameter()])
        except (TypeError, ValueError) as error:
            settings = getattr(self.optimizer, "keywords", {})
            raise UserError(f"optimizer: {error} (given {settings}).") from error
        if self.model.cached_views not in (0, "auto") and self.model.freeze < 1:
            raise UserError(
                "model.cached_views keeps what a fixed trunk computes: it needs model.freeze=true. "
                "To train the trunk, set model.cached_views=0."
            )
        if self.from_scratch and not self.allow_scratch:
            raise UserError(
                "This recipe starts from a pretrained trunk. Give one with init_from=WEIGHTS, "
                "or train from random weights with allow_scratch=true."
            )
        if self.from_scratch and self.model.freeze:
            raise UserError(
                "model.freeze would keep random weights. Give some with init_from=, "
                "or set model.freeze=false."
            )

    @property
    def from_scratch(self) -> bool:
        return not self.model.pretrained and not self.init_from

    @abstractmethod
    def encoder(self, architecture: Architecture) -> Encode:
        """What makes an image's target."""

    @abstractmethod
    def learner(self, network: Yolo, optimisation: Optimisation) -> Learner: ...

    def remarks(self, data: DataSet, architecture: Architecture) -> list[str]:
        """What the user should know before the work begins."""
        return []

    def architecture_settings(self, data: DataSet, say: Say) -> dict[str, Any]:
        return {
            **(self.model.model_extra or {}),
            "image_size": self.data.image_size,
            "classes": data.classes,
        }

    def initial_network(self, data: DataSet, say: Say) -> Yolo:
        with naming_settings("model"):
            architecture = Architecture(**self.architecture_settings(data, say))
            network = Yolo(architecture, pretrained=self.model.pretrained and not self.init_from)
        if self.init_from:
            source = load_network(model_file(self.init_from), allow_trunk=True)
            try:
                say(f"init_from {self.init_from}: {transfer(source, network)}")
            except UserError as error:
                raise UserError(f"init_from {self.init_from}: {error}") from error
        seen = (each.fingerprint for each in data.splits["train"])
        network.provenance = network.provenance.also_trained_on(seen)
        return network.train()
