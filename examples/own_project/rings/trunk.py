"""A trunk is any module from images (N, 3, H, W) to features (N, channels, h, w)."""

from itertools import pairwise

from torch import nn

from yolo_lightning.models.architecture import Architecture


def build(architecture: Architecture, pretrained: bool, width: int = 16) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in pairwise([3, width, width, 2 * width, 2 * width]):
        layers += [nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after), nn.SiLU()]
    return nn.Sequential(*layers)
