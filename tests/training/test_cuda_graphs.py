"""When a recording may stand in. `make check-device` compares its values, on a GPU."""

import copy

import pytest
import torch
from helpers import tiny_architecture

from yolo_lightning import YoloModule
from yolo_lightning.models.network import Yolo
from yolo_lightning.training import cuda_graphs
from yolo_lightning.training.cuda_graphs import Graphed, can_record

IMAGES = torch.zeros(2, 64, 64, 3, dtype=torch.uint8)


@pytest.fixture
def graphed(monkeypatch):
    monkeypatch.setattr(cuda_graphs, "_Recording", lambda *_: lambda images: "replayed")
    trunk = {"name": "timm", "model": "test_convnext"}
    module = YoloModule("dense", ["a"], 64, trunk=trunk, pretrained=False)
    graphed = Graphed(module.network)
    assert graphed(IMAGES) == graphed(IMAGES) == "replayed"
    return graphed


@pytest.mark.parametrize(
    "change",
    [
        lambda network: network.head.output.requires_grad_(False),
        lambda network: network.head.eval(),
        lambda network: network.head.output.register_forward_hook(lambda *_: None),
        lambda network: network.head.register_full_backward_hook(lambda *_: None),
        lambda network: setattr(network.head.output.bias, "data", torch.ones(1)),
    ],
)
def test_a_changed_network_runs_as_usual(graphed, change):
    change(graphed.network)
    assert graphed(IMAGES).classes.shape == (2, 8, 8, 1)


def test_a_batch_of_another_size_runs_as_usual(graphed):
    assert graphed(IMAGES[:1]).classes.shape == (1, 8, 8, 1)
    assert graphed(IMAGES) == "replayed"


def test_only_our_own_dense_networks_are_recorded_and_never_copied(graphed):
    assert can_record(graphed.network) and not can_record(Yolo(tiny_architecture()))
    assert copy.deepcopy(graphed) is None
