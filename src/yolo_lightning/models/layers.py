"""Darknet's layers, and the builder that reads a table of them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.pooling import MaxPool

LEAK = 0.1
MAX_LAYER_WEIGHTS = 10**9  # YOLO's largest has 205 million


class Conv(NamedTuple):
    """A row of a network's table."""

    filters: PositiveInt
    kernel: PositiveInt
    stride: PositiveInt = 1
    pool: bool = False  # followed by a 2×2 max-pool


class ConvBlock(nn.Module):
    """Convolution, optional batch norm, leaky ReLU, optional max-pool."""

    def __init__(self, channels: int, row: Conv, batch_norm: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            channels, row.filters, row.kernel, row.stride, row.kernel // 2, bias=not batch_norm
        )
        self.norm: nn.Module = nn.BatchNorm2d(row.filters) if batch_norm else nn.Identity()
        self.pool = MaxPool() if row.pool else nn.Identity()
        nn.init.kaiming_normal_(self.conv.weight)
        if self.conv.bias is not None:
            nn.init.zeros_(self.conv.bias)

    def forward(self, x: Tensor) -> Tensor:
        # The activation only ever rises, so pooling first gives the same for a quarter of the work.
        return nn.functional.leaky_relu(self.pool(self.norm(self.conv(x))), LEAK, inplace=True)


class LocallyConnected(nn.Module):
    """Like a 3×3 convolution and leaky ReLU, but with other weights at every position."""

    def __init__(self, channels: int, filters: int, height: int, width: int) -> None:
        super().__init__()
        bound = (2 / (channels * 9)) ** 0.5
        weight = torch.empty(height * width, filters, channels * 9).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(filters * height * width))

    def forward(self, x: Tensor) -> Tensor:
        patches = nn.functional.unfold(x, 3, padding=1)  # (N, channels·9, positions)
        out = (self.weight @ patches.permute(2, 1, 0)).permute(2, 1, 0).flatten(1) + self.bias
        return nn.functional.leaky_relu(out, LEAK)


class FullPrecision(nn.Module):
    """Mixed into a head's last layer, which then computes in fp32 outside training.

    Outputs in bf16 have 256 levels: they move box edges, and make unequal scores tie.
    """

    weight: Tensor

    def forward(self, x: Tensor) -> Tensor:
        if self.training or not torch.is_autocast_enabled(x.device.type):
            return super().forward(x)
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.to(self.weight.dtype))


class OutputLinear(FullPrecision, nn.Linear):
    pass


class OutputConv(FullPrecision, nn.Conv2d):
    pass


def table_named[T](layers: str | T, tables: dict[str, T], key: str) -> T:
    """A config names one of the tables, or spells out one of its own."""
    if isinstance(layers, str) and layers not in tables:
        raise UserError(f"{key}: {layers} is not one of {', '.join(tables)}.")
    return tables[layers] if isinstance(layers, str) else layers


def convolutions(channels: int, table: Sequence[Conv], batch_norm: bool) -> list[ConvBlock]:
    inputs = [channels, *(row.filters for row in table)]
    return [ConvBlock(n, row, batch_norm) for n, row in zip(inputs, table, strict=False)]


def connected(inputs: int, outputs: int, kind: type[nn.Linear] = nn.Linear) -> nn.Linear:
    """A fully connected layer with Darknet's initial weights."""
    if inputs * outputs > MAX_LAYER_WEIGHTS:
        raise UserError(
            f"A fully connected layer would have {inputs * outputs:,} weights, and the limit is "
            f"{MAX_LAYER_WEIGHTS:,}. Lower data.image_size or model.grid_size, "
            "or choose model=convolutional."
        )
    layer = nn.utils.skip_init(kind, inputs, outputs)
    bound = (2 / inputs) ** 0.5
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.bias)
    return layer


@torch.no_grad()
def initialise_output(output: nn.Linear | nn.Conv2d, architecture: Architecture) -> None:
    """Make a last layer begin by predicting, in every cell, a centred box and no object.

    Random linear outputs make a first loss so large that the paper's rate diverges.
    """
    box = [0.5, 0.5, 0.0, 0.0, -4.0] if architecture.bounded else [0.5, 0.5, 0.5, 0.5, 0.0]
    classes = len(architecture.classes)
    cell = torch.tensor(box * architecture.boxes_per_cell + [1 / classes] * classes)
    assert output.bias is not None
    output.weight.mul_(0.1)
    output.bias.copy_(cell.repeat(len(output.bias) // len(cell)))
