"""Merging batch norms, as they act at test time, into the convolutions before them."""

from contextlib import suppress

from torch import nn
from torch.fx.experimental.optimization import fuse
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.ops import Conv2dNormActivation

from yolo_lightning.models.layers import ConvBlock
from yolo_lightning.models.network import Yolo


def fold_blocks(network: Yolo) -> None:
    """Leaves the layers that `batch_norm=false` would have built."""
    for block in network.eval().modules():
        if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()


def fold_norms(network: Yolo) -> None:
    """Those inside a timm trunk too. The result is for running, not for saving or training."""
    fold_blocks(network)
    for block in network.head.modules():
        if isinstance(block, Conv2dNormActivation) and nn.BatchNorm2d in map(type, block):
            block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
    for index, part in enumerate(network.trunk):
        if any(type(layer) is nn.BatchNorm2d for layer in part.modules()):
            with suppress(Exception):  # a trunk that cannot be traced is only a little slower
                network.trunk[index] = fuse(part)
