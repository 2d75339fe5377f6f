"""The detector's network: a trunk and a head, built from an `Architecture`."""

import importlib
import pkgutil
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.grid import Prediction, bound, split_prediction
from yolo_lightning.models import heads, trunks
from yolo_lightning.models.architecture import Architecture


class Yolo(nn.Module):
    """Stretched RGB images, uint8 (N, side, side, 3), to a `Prediction`."""

    scale: Tensor
    shift: Tensor

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        side = architecture.image_size
        self.trunk = _build(trunks, architecture.trunk, architecture, pretrained)
        with torch.no_grad():
            self.feature_shape = tuple(self.trunk.eval()(torch.zeros(1, 3, side, side)).shape[1:])
        self.head = _build(heads, architecture.head, architecture, self.feature_shape)

        self.architecture = architecture
        self.set_normalisation(architecture.mean, architecture.std)
        self.frozen: list[nn.Module] = []
        self.train()

    def set_normalisation(self, mean: Sequence[float] | None, std: Sequence[float] | None) -> None:
        mean, std = tuple(mean or self.trunk.mean), tuple(std or self.trunk.std)
        self.architecture = self.architecture.model_copy(update={"mean": mean, "std": std})
        # A whole row of pixels, because broadcasting over 3 channels defeats vector instructions.
        row_mean, row_std = torch.tensor([mean, std]).repeat(1, self.architecture.image_size)
        self.register_buffer("scale", 1 / (255 * row_std), persistent=False)
        self.register_buffer("shift", -row_mean / row_std, persistent=False)

    def forward(self, images: Tensor) -> Prediction:
        return self.predict(self.features(images))

    def features(self, images: Tensor) -> Tensor:
        rows = torch.addcmul(self.shift, images.flatten(2).to(self.scale.dtype), self.scale)
        return self.trunk(rows.unflatten(2, (-1, 3)).permute(0, 3, 1, 2))

    def predict(self, features: Tensor) -> Prediction:
        prediction = split_prediction(self.head(features), self.architecture.boxes_per_cell)
        return bound(prediction) if self.architecture.bounded else prediction

    def freeze_trunk(self, share: float) -> None:
        """Fix that share of the trunk's layers, from the input on, and their norms' statistics."""
        layers = list(self.trunk.modules())
        weighted = [n for n, each in enumerate(layers) if isinstance(each, nn.Conv2d | nn.Linear)]
        self.frozen = layers[: [*weighted, len(layers)][round(share * len(weighted))]]
        for layer in self.frozen:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)
        self.train(self.training)

    def train(self, mode: bool = True) -> "Yolo":
        super().train(mode)
        for layer in self.frozen:
            layer.training = False
        return self


def _build(package: ModuleType, part: dict[str, Any], *arguments: Any) -> Any:
    """Call `build` in the module that `part` names. A name is never an import path."""
    options = dict(part)
    name = options.pop("name", None)
    known = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
    if name not in known:
        raise UserError(f"{package.__name__} has no {name!r}, only {', '.join(known)}.")
    return importlib.import_module(f"{package.__name__}.{name}").build(*arguments, **options)
