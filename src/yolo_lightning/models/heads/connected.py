"""The paper's head: a few more convolutions, then fully connected layers."""

from collections import OrderedDict
from typing import NamedTuple

import torch
from pydantic import PositiveInt, validate_call
from torch import nn

from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.layers import (
    LEAK,
    Conv,
    LocallyConnected,
    OutputLinear,
    connected,
    convolutions,
    initialise_output,
    table_named,
)


class Hidden(NamedTuple):
    units: PositiveInt
    leaky: bool = True


class Table(NamedTuple):
    convolutions: list[Conv]
    hidden: list[Hidden]
    local: int = 0  # filters of a locally connected 3×3 layer between the two


_YOLO = [Conv(1024, 3), Conv(1024, 3, stride=2), Conv(1024, 3), Conv(1024, 3)]
TABLES = {
    "yolo": Table(_YOLO, [Hidden(4096)]),
    "fast_yolo": Table([Conv(1024, 3), Conv(1024, 3)], [Hidden(256, leaky=False), Hidden(4096)]),
    # The author's other networks, named for their Darknet configs.
    "yolo-small": Table(_YOLO, [Hidden(512), Hidden(4096)]),
    "yolov1": Table(_YOLO, [], local=256),
    "yolov1-tiny": Table([Conv(256, 3)], []),
}


@validate_call
def build(
    architecture: Architecture, features: tuple[int, int, int], layers: str | Table
) -> nn.Module:
    table = table_named(layers, TABLES, "model.head.layers")
    channels, height, width = features
    blocks: list[nn.Module] = [*convolutions(channels, table.convolutions, architecture.batch_norm)]
    for row in table.convolutions:
        step = row.stride * (2 if row.pool else 1)
        channels, height, width = row.filters, -(-height // step), -(-width // step)
    if table.local:
        blocks.append(LocallyConnected(channels, table.local, height, width))
        channels = table.local

    inputs, hidden = channels * height * width, nn.Sequential()
    for units, leaky in table.hidden:
        hidden.append(connected(inputs, units))
        hidden.append(nn.LeakyReLU(LEAK) if leaky else nn.Identity())
        inputs = units

    shape = architecture.grid_size, architecture.grid_size, architecture.cell_outputs
    output = connected(inputs, torch.Size(shape).numel(), OutputLinear)
    if architecture.calm_start:
        initialise_output(output, architecture)
    return nn.Sequential(
        OrderedDict(
            convolutions=nn.Sequential(*blocks),
            flatten=nn.Flatten(),
            hidden=hidden,
            dropout=nn.Dropout(architecture.dropout),
            output=output,
            cells=nn.Unflatten(1, shape),
        )
    )
