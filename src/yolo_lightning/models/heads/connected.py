"""The paper's head: a few more convolutions, then fully connected layers."""

from collections import OrderedDict
from typing import Literal, NamedTuple

import torch
from pydantic import validate_call
from torch import nn

from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.layers import LEAK, Conv, connected, convolutions


class Hidden(NamedTuple):
    units: int
    leaky: bool = True


TABLES = {
    "yolo": (
        [Conv(1024, 3), Conv(1024, 3, stride=2), Conv(1024, 3), Conv(1024, 3)],
        [Hidden(4096)],
    ),
    "fast_yolo": ([Conv(1024, 3), Conv(1024, 3)], [Hidden(256, leaky=False), Hidden(4096)]),
}


@validate_call
def build(
    architecture: Architecture, features: tuple[int, int, int], layers: Literal["yolo", "fast_yolo"]
) -> nn.Module:
    table, hidden_table = TABLES[layers]
    channels, height, width = features
    for row in table:
        height, width = -(-height // row.stride), -(-width // row.stride)

    inputs, hidden = table[-1].filters * height * width, nn.Sequential()
    for units, leaky in hidden_table:
        hidden.append(connected(inputs, units))
        hidden.append(nn.LeakyReLU(LEAK) if leaky else nn.Identity())
        inputs = units

    shape = architecture.grid_size, architecture.grid_size, architecture.cell_outputs
    output = connected(inputs, torch.Size(shape).numel())
    if architecture.calm_start:
        _start_at_centred_boxes(output, architecture)
    return nn.Sequential(
        OrderedDict(
            convolutions=nn.Sequential(*convolutions(channels, table, architecture.batch_norm)),
            flatten=nn.Flatten(),
            hidden=hidden,
            dropout=nn.Dropout(architecture.dropout),
            output=output,
            cells=nn.Unflatten(1, shape),
        )
    )


@torch.no_grad()
def _start_at_centred_boxes(output: nn.Linear, architecture: Architecture) -> None:
    """Random linear outputs make a first loss so large that the paper's rate diverges."""
    box = [0.5, 0.5, 0.5, 0.5, 0.0]
    classes = len(architecture.classes)
    cell = torch.tensor(box * architecture.boxes_per_cell + [1 / classes] * classes)
    output.weight.mul_(0.1)
    output.bias.copy_(cell.repeat(architecture.grid_size**2))
