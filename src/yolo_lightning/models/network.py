"""The detector's network: a trunk and a head, built from an `Architecture`."""

import importlib
import pkgutil
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.grid import Prediction, split_prediction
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
            features = self.trunk.eval()(torch.zeros(1, 3, side, side)).shape[1:]
        self.head = _build(heads, architecture.head, architecture, tuple(features))

        self.architecture = architecture
        self.set_normalisation(architecture.mean, architecture.std)
        self.frozen = False
        self.train()

    def set_normalisation(self, mean: Sequence[float] | None, std: Sequence[float] | None) -> None:
        mean, std = tuple(mean or self.trunk.mean), tuple(std or self.trunk.std)
        self.architecture = self.architecture.model_copy(update={"mean": mean, "std": std})
        # A whole row of pixels, because broadcasting over 3 channels defeats vector instructions.
        row_mean, row_std = torch.tensor([mean, std]).repeat(1, self.architecture.image_size)
        self.register_buffer("scale", 1 / (255 * row_std), persistent=False)
        self.register_buffer("shift", -row_mean / row_std, persistent=False)

    def forward(self, images: Tensor) -> Prediction:
        rows = torch.addcmul(self.shift, images.flatten(2).to(self.scale.dtype), self.scale)
        normalised = rows.unflatten(2, (-1, 3)).permute(0, 3, 1, 2)
        return split_prediction(self.head(self.trunk(normalised)), self.architecture.boxes_per_cell)

    def freeze_trunk(self) -> None:
        """Fix the pretrained part: its weights, and the statistics of its batch norms."""
        self.frozen = True
        self.trunk.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Yolo":
        super().train(mode)
        self.trunk.train(mode and not self.frozen)
        return self


def _build(package: ModuleType, part: dict[str, Any], *arguments: Any) -> Any:
    """Call `build` in the module that `part` names. A name is never an import path."""
    options = dict(part)
    name = options.pop("name", None)
    known = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
    if name not in known:
        raise UserError(f"{package.__name__} has no {name!r}, only {', '.join(known)}.")
    return importlib.import_module(f"{package.__name__}.{name}").build(*arguments, **options)
