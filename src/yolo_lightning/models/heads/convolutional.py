"""A head without fully connected layers: every cell is predicted by the same weights."""

from collections import OrderedDict

from pydantic import PositiveInt, validate_call
from torch import Tensor, nn

from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.layers import Conv, calm, convolutions


class CellsLast(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1)


@validate_call
def build(
    architecture: Architecture,
    features: tuple[int, int, int],
    filters: PositiveInt = 256,
    depth: PositiveInt = 3,
) -> nn.Module:
    """A 1×1 convolution, a resampling to the grid if need be, and `depth` 3×3 convolutions."""
    grid = architecture.grid_size, architecture.grid_size
    table = [Conv(filters, 1), *[Conv(filters, 3)] * depth]
    first, *rest = convolutions(features[0], table, architecture.batch_norm)
    output = nn.Conv2d(filters, architecture.cell_outputs, 1)
    if architecture.calm_start:
        calm(output, architecture)
    return nn.Sequential(
        OrderedDict(
            # Some trunks leave a few channels hundreds of times as large as the rest.
            norm=nn.BatchNorm2d(features[0]) if architecture.batch_norm else nn.Identity(),
            narrow=first,
            resample=nn.Identity() if features[1:] == grid else nn.Upsample(grid, mode="bilinear"),
            convolutions=nn.Sequential(*rest),
            dropout=nn.Dropout(architecture.dropout),
            output=output,
            cells=CellsLast(),
        )
    )
