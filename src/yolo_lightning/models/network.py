"""The detector's network: a trunk and a head, built from an `Architecture`."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from yolo_lightning import dense_grid
from yolo_lightning.dense_grid import DensePrediction
from yolo_lightning.errors import UserError
from yolo_lightning.grid import Prediction, bound, split_prediction
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.depthwise import is_depthwise
from yolo_lightning.models.parts import Kind, find_builder
from yolo_lightning.models.provenance import Provenance
from yolo_lightning.models.trunks import Trunk

# With a fully connected head, whose weights grow with the square of the input's side.
MAX_CONNECTED_SIDE = 2048
PROBE_SIDE = 128  # for a network that takes any size

AnyPrediction = Prediction | DensePrediction


class Yolo(nn.Module):
    """RGB images of `framing.input_size`, uint8 (N, height, width, 3), to a prediction."""

    scale: Tensor
    shift: Tensor

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        side = architecture.image_size
        if architecture.head.get("name") == "connected" and side > MAX_CONNECTED_SIDE:
            raise UserError(
                f"data.image_size: the fully connected head takes up to {MAX_CONNECTED_SIDE} px, "
                f"not {side}. model=convolutional takes larger images."
            )
        trunk = _build("trunk", architecture, pretrained)
        self.trunk = trunk if isinstance(trunk, Trunk) else Trunk.around(trunk)
        self.probe_side = PROBE_SIDE if architecture.dense else side
        self.feature_shape, self.activations = _probe(
            self.trunk, self.probe_side, architecture.dense
        )
        self.head = _build("head", architecture, self.feature_shape)

        self.architecture, self.provenance = architecture, Provenance()
        self.set_normalisation(architecture.mean, architecture.std)
        self.frozen: list[str] = []  # by name, because synchronising batch norms replaces them
        self.train()

    def set_normalisation(self, mean: Sequence[float] | None, std: Sequence[float] | None) -> None:
        mean, std = tuple(mean or self.trunk.mean), tuple(std or self.trunk.std)
        self.architecture = self.architecture.model_copy(update={"mean": mean, "std": std})
        # A whole row of pixels, because broadcasting over 3 channels defeats vector instructions.
        pixels = 1 if self.architecture.dense else self.architecture.image_size
        row_mean, row_std = torch.tensor([mean, std]).repeat(1, pixels)
        self.register_buffer("scale", 1 / (255 * row_std), persistent=False)
        self.register_buffer("shift", -row_mean / row_std, persistent=False)

    def blank(self) -> Tensor:
        """An input to try the layers with."""
        shape = 1, self.probe_side, self.probe_side, 3
        return torch.zeros(shape, dtype=torch.uint8, device=self.scale.device)

    def forward(self, images: Tensor) -> AnyPrediction:
        return self.predict(self.features(images))

    def features(self, images: Tensor) -> Any:
        """One tensor, or for a dense head a list with one for each stage."""
        rows = images if self.architecture.dense else images.flatten(2)
        rows = torch.addcmul(self.shift, rows.to(self.scale.dtype), self.scale)
        return self.trunk(rows.view_as(images).permute(0, 3, 1, 2))

    def predict(self, features: Any) -> AnyPrediction:
        if self.architecture.dense:
            return dense_grid.split_prediction(self.head(features))
        prediction = split_prediction(self.head(features), self.architecture.boxes_per_cell)
        if self.architecture.bounded:
            prediction = bound(prediction)
        if (scale := self.architecture.size_scale) != 1:
            prediction = prediction._replace(root_sizes=prediction.root_sizes * scale**0.5)
        return prediction

    def freeze_trunk(self, share: float) -> None:
        """Fix that share of the trunk's layers, from the input on, and their norms' statistics."""
        names, layers = zip(*self.trunk.named_modules(), strict=True)
        weighted = [n for n, each in enumerate(layers) if isinstance(each, nn.Conv2d | nn.Linear)]
        count = [*weighted, len(layers)][round(share * len(weighted))]
        self.frozen = list(names[:count])
        for layer in layers[:count]:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)
        self.train(self.training)

    def freeze_depthwise(self) -> None:
        """They have few of the trunk's weights, but their gradients are slow on a CPU."""
        for layer in self.trunk.modules():
            if is_depthwise(layer):
                layer.requires_grad_(False)

    def train(self, mode: bool = True) -> "Yolo":
        super().train(mode)
        for name in self.frozen:
            self.trunk.get_submodule(name).training = False
        return self


@torch.no_grad()
def _probe(trunk: Trunk, side: int, dense: bool) -> tuple[tuple[Any, ...], int]:
    """The shape of one image's features, and how many values the convolutions give on the way.

    For a dense head, the shape is each stage's channels and stride.
    """
    counts: list[int] = []
    hooks = [
        layer.register_forward_hook(lambda _, __, output: counts.append(output.numel()))
        for layer in trunk.modules()
        if isinstance(layer, nn.Conv2d)
    ]
    features = trunk.eval()(torch.zeros(1, 3, side, side))
    for hook in hooks:
        hook.remove()
    if dense:
        if not isinstance(features, list | tuple):
            raise UserError(
                "model.trunk: model=dense needs a list of stages, as timm's trunks give. "
                "A trunk with one output suits experiment=frozen."
            )
        return tuple((each.shape[1], side // each.shape[2]) for each in features), sum(counts)
    if not isinstance(features, Tensor) or features.ndim != 4:
        raise UserError("model.trunk should give one tensor of (N, channels, height, width).")
    return tuple(features.shape[1:]), sum(counts)


def _build(kind: Kind, architecture: Architecture, argument: Any) -> Any:
    options = dict(getattr(architecture, kind))
    build, name = find_builder(kind, options), options.pop("name")
    try:
        inspect.signature(build).bind(architecture, argument, **options)
    except TypeError as error:
        raise UserError(f"model.{kind}: cannot call {name}: {error}.") from error
    return build(architecture, argument, **options)
