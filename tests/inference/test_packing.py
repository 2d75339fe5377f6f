"""Folding and packing change a network's speed, and nothing else."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from yolo_lightning.inference import packing
from yolo_lightning.inference.optimised import Optimised
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.folding import _pairs
from yolo_lightning.models.network import Yolo

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def packed_in_fp32(monkeypatch):
    monkeypatch.setattr("yolo_lightning.inference.optimised.best_dtype", lambda _: torch.float32)


def network(trunk):
    torch.manual_seed(0)
    parts = {"trunk": {"name": "timm", "model": trunk}, "head": {"name": "dense", "filters": 16}}
    settings = {"dense": True, "batch_norm": True, "dropout": 0, "image_size": 64}
    made = Yolo(Architecture(**parts, **settings, classes=("a", "b")))
    made(torch.randint(256, (4, 64, 64, 3), dtype=torch.uint8))  # so that the norms do something
    return made.eval()


@torch.no_grad()
def assert_same(source, optimised):
    for shape in (1, 64, 64, 3), (3, 32, 160, 3):
        images = torch.randint(256, shape, dtype=torch.uint8)
        torch.testing.assert_close(optimised(images), source(images), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("trunk", ["mobilenetv4_conv_small", "lcnet_035", "test_resnet"])
def test_no_norm_is_left_and_the_outputs_are_the_same(trunk):
    source = network(trunk)
    optimised = Optimised(deepcopy(source), CPU, "fp32")
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in optimised.modules())
    assert_same(source, optimised)


@pytest.mark.skipif(not packing.has_onednn(), reason="nothing is packed")
@pytest.mark.parametrize(("channels", "sides"), [(8, [4, 6]), (192, [5])])
@torch.no_grad()
def test_a_small_layer_is_packed_once_for_each_shape(monkeypatch, channels, sides):
    reorder, packed_for = torch.ops.mkldnn._reorder_convolution_weight, []

    def noting(*arguments):
        packed_for.append(arguments[-1][-1])
        return reorder(*arguments)

    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_convolution_weight", noting)
    conv = nn.Conv2d(channels, channels, 3)
    packed = packing._PackedConv(conv, [1, channels, 5, 5], "none")
    for batch, side in (1, 4), (1, 6), (2, 4), (1, 6):
        x = torch.randn(batch, channels, side, side)
        torch.testing.assert_close(packed(x), conv(x), atol=1e-4, rtol=1e-3)
    assert packed_for == sides


def test_a_convolution_with_another_use_is_not_folded():
    class Shortcut(nn.Sequential):
        def forward(self, x):
            x = self[0](x)
            return self[3](self[2](x + self[1](x)))

    layers = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)
    assert _pairs(Shortcut(*layers)) == [("2", "3")]


@pytest.mark.parametrize("broken", [None, lambda *_: torch.zeros(1)])
def test_a_torch_without_the_private_operators_is_only_slower(monkeypatch, broken):
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_convolution_weight", broken)
    monkeypatch.setattr(packing, "_operators_work", packing._operators_work.__wrapped__)
    source = network("test_resnet")
    assert_same(source, Optimised(deepcopy(source), CPU, "fp32"))
