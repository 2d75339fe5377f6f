"""A head that fuses a trunk's stages into one fine grid. `dense_grid.py` describes its output."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt, validate_call
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

from yolo_lightning.dense_grid import BINS
from yolo_lightning.errors import UserError
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.heads.convolutional import Residual
from yolo_lightning.models.layers import OutputConv


class DenseHead(nn.Module):
    """Most of the work is done at stride 16, where it is cheap, and then refined at stride 8.

    Attributes are named for the strides that they go from and to.
    """

    def __init__(
        self, architecture: Architecture, channels: Sequence[int], wide: int, depth: int
    ) -> None:
        super().__init__()
        norm, narrow = nn.BatchNorm2d if architecture.batch_norm else None, -(-wide // 2)

        def linear(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            return Conv2dNormActivation(
                inputs, outputs, stride, stride, 0, norm_layer=norm, activation_layer=None
            )

        def block(width: int, dilation: int = 1) -> nn.Module:
            return Conv2dNormActivation(
                width, width, dilation=dilation, norm_layer=norm, activation_layer=nn.SiLU
            )

        self.dropout = nn.Dropout2d(architecture.dropout)
        self.from32to16 = None
        if len(channels) > 3:
            self.from32to16 = nn.Sequential(
                linear(channels[3], wide), Residual(block(wide)), nn.Upsample(scale_factor=2)
            )
        self.from16to16, self.from8to16 = linear(channels[2], wide), linear(channels[1], wide, 2)
        self.context = Residual(*(block(wide, 1 + n % 2) for n in range(depth)))
        self.from16to8 = nn.Sequential(linear(wide, 4 * narrow), nn.PixelShuffle(2))
        self.from8to8, self.from4to8 = linear(channels[1], narrow), linear(channels[0], narrow, 2)
        self.detail = Residual(block(narrow))
        self.for_edges, self.for_classes = (
            nn.Sequential(block(narrow), block(narrow)),
            block(narrow),
        )
        self.edges = OutputConv(narrow, 4 * BINS, 1)
        self.output = OutputConv(narrow, len(architecture.classes), 1)
        if architecture.calm_start:
            self._begin_with_small_boxes_and_no_objects()

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        at4, at8, at16, *at32 = map(self.dropout, stages)
        x = self.from16to16(at16) + self.from8to16(at8)
        if self.from32to16 is not None:
            x = x + self.from32to16(*at32)
        x = self.detail(self.from16to8(self.context(x)) + self.from8to8(at8) + self.from4to8(at4))
        outputs = self.edges(self.for_edges(x)), self.output(self.for_classes(x))
        return torch.cat(outputs, dim=1).permute(0, 2, 3, 1)

    @torch.no_grad()
    def _begin_with_small_boxes_and_no_objects(self) -> None:
        assert self.edges.bias is not None and self.output.bias is not None
        self.edges.weight.normal_(0, 0.01)
        self.edges.bias.copy_((-0.4 * (torch.arange(BINS) - 4).abs()).repeat(4))
        self.output.bias.fill_(-7)


@validate_call
def build(
    architecture: Architecture,
    features: tuple[tuple[int, int], ...] | tuple[int, int, int],
    filters: PositiveInt = 128,
    depth: PositiveInt = 3,
) -> nn.Module:
    """`features` has the channels and the stride of each stage."""
    if not architecture.dense:
        raise UserError("model.head.name: this head is chosen with model=dense.")
    channels, strides = zip(*features, strict=True)
    if strides not in ((4, 8, 16), (4, 8, 16, 32)):
        raise UserError(
            f"model.trunk: the dense head needs strides 4, 8, 16 and perhaps 32, not {strides}."
        )
    return DenseHead(architecture, channels, filters, depth)
