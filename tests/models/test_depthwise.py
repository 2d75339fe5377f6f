from copy import deepcopy
from itertools import product

import pytest
import torch
from torch import nn

from yolo_lightning.models.depthwise import DepthwiseConv, speed_up_gradients


@pytest.fixture(autouse=True)
def on_any_cpu(monkeypatch):
    monkeypatch.setattr("yolo_lightning.models.depthwise.has_onednn", lambda: True)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1), (9, 3)])
def test_the_gradients_are_torchs(kernel, stride, half):
    torch.manual_seed(0)
    for shape, bias in product([(1, 1), (3, 1), (2, 9), (12, 7), (16, 16)], [False, True]):
        torchs = nn.Conv2d(8, 8, kernel, stride, kernel // 2, groups=8, bias=bias)
        speed_up_gradients(ours := deepcopy(torchs))
        assert type(ours) is DepthwiseConv
        x = torch.randn(3, 8, *shape).to(memory_format=torch.channels_last).requires_grad_()
        wanted = torchs(x)
        with torch.autocast("cpu", enabled=half):
            found = ours(x)
        gradient = torch.randn_like(wanted)
        pairs = zip(
            (found, *torch.autograd.grad(found, [x, *ours.parameters()], gradient)),
            (wanted, *torch.autograd.grad(wanted, [x, *torchs.parameters()], gradient)),
            strict=True,
        )
        for a, b in pairs:
            assert (a - b).norm() <= (0.02 if half else 1e-5) * b.norm()


@pytest.mark.parametrize(
    "changes",
    [{"groups": 4}, {"out_channels": 16}, {"dilation": 2}, {"padding": 0}, {"stride": (1, 2)}],
)
def test_other_convolutions_are_left_alone(changes):
    usual = {"in_channels": 8, "out_channels": 8, "kernel_size": 5, "padding": 2, "groups": 8}
    speed_up_gradients(layer := nn.Conv2d(**usual | changes))
    assert type(layer) is nn.Conv2d
