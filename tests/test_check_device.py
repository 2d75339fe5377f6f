"""The comparison behind `make check-device` notices a wrong gradient."""

from importlib import import_module
from pathlib import Path

import pytest
import torch
from helpers import HEAD, TRUNK

from yolo_lightning.models import depthwise, pooling

CPU = torch.device("cpu")
DARKNET = {
    "trunk": {"name": "darknet", "layers": TRUNK},
    "head": {"name": "connected", "layers": HEAD},
}


@pytest.fixture
def agreement(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    monkeypatch.setattr(depthwise, "has_onednn", lambda: True)
    return import_module("agreement")


@pytest.mark.parametrize("planted", ["depthwise", "pooling"])
def test_a_planted_fault_shows_in_the_gradients_alone(agreement, monkeypatch, planted):
    def disagreeing():
        found = agreement.differences(model, CPU)
        return [key for key, limit in agreement.LIMITS.items() if not found[key] <= limit]

    model = agreement.shipped_models()["realtime"] if planted == "depthwise" else DARKNET
    assert disagreeing() == []
    place = (
        (depthwise, "_weight_gradient") if planted == "depthwise" else (pooling._Pool, "backward")
    )
    right = getattr(*place)
    monkeypatch.setattr(*place, lambda *given: 1.1 * right(*given))
    assert disagreeing() == ["gradients"]
