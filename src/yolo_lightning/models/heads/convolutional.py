"""A head without fully connected layers: the same weights predict everywhere in the image."""

from collections import OrderedDict

from pydantic import PositiveInt, validate_call
from torch import Tensor, nn

from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.layers import Conv, OutputConv, convolutions, initialise_output


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        for block in self:
            x = x + block(x)
        return x


class Cells(nn.Module):
    """(N, k·k·outputs, h, w), where a position predicts k×k cells, to (N, h·k, w·k, outputs)."""

    def __init__(self, k: int, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.k, self.shape = k, shape

    def forward(self, x: Tensor) -> Tensor:
        rows = x.permute(0, 2, 3, 1).unflatten(3, (self.k, -1))
        return rows.transpose(2, 3).reshape(-1, *self.shape)


@validate_call
def build(
    architecture: Architecture,
    features: tuple[int, int, int],
    filters: PositiveInt = 256,
    depth: PositiveInt = 3,
) -> nn.Module:
    """A 1×1 convolution, `depth` residual 3×3 ones, and the output.

    Features are resampled to the grid, unless the grid is a multiple of their size.
    """
    channels, side, grid = features[0], features[1], architecture.grid_size
    fits = grid % side == 0
    k = grid // side if fits else 1
    table = [Conv(filters, 1), *[Conv(filters, 3)] * depth]
    first, *rest = convolutions(channels, table, architecture.batch_norm)
    output = OutputConv(filters, k * k * architecture.cell_outputs, 1)
    if architecture.calm_start:
        initialise_output(output, architecture)
    return nn.Sequential(
        OrderedDict(
            dropout=nn.Dropout2d(architecture.dropout),
            narrow=first,
            resample=nn.Identity() if fits else nn.Upsample((grid, grid), mode="bilinear"),
            convolutions=Residual(*rest),
            output=output,
            cells=Cells(k, (grid, grid, architecture.cell_outputs)),
        )
    )
