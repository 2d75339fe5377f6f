"""The head of pretraining: an average pool and one fully connected layer."""

from collections import OrderedDict

from torch import nn

from yolo_lightning.models.architecture import Architecture


def build(architecture: Architecture, features: tuple[int, int, int]) -> nn.Module:
    output = nn.Linear(features[0], len(architecture.classes))
    return nn.Sequential(
        OrderedDict(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), output=output)
    )
