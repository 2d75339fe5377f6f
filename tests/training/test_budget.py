from types import SimpleNamespace

import pytest
import torch
from helpers import objects

from yolo_lightning.data.samples import Sample
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.network import Yolo
from yolo_lightning.workflows.training import budget


def trainer(device="cpu", precision="32-true", world_size=1):
    strategy = SimpleNamespace(root_device=torch.device(device))
    return SimpleNamespace(
        strategy=strategy, precision=precision, world_size=world_size, accumulate_grad_batches=1
    )


def epochs(splits, side, crop, trainer):
    return budget.Work(splits, side, crop).epochs(trainer)


def images(count, each, side):
    return [Sample("", (100, 100), objects(*[(0, 0, 0, side, side)] * each))] * count


@pytest.mark.parametrize(
    ("hardware", "gain"),
    [({}, 1), ({"precision": "bf16-mixed"}, 2), ({"device": "cuda", "world_size": 2}, 40)],
)
def test_hard_data_uses_the_hardwares_whole_budget(hardware, gain):
    count = epochs({"train": images(100, 400, 4)}, 512, 256, trainer(**hardware))
    assert count * 100 * 256**2 == pytest.approx(gain * budget.WORK, rel=0.02)


def test_scoring_counts_against_the_budget():
    splits = {"train": images(100, 400, 4)}
    alone = epochs(splits, 512, 256, trainer())
    assert epochs(splits | {"val": images(9999, 0, 0)}, 512, 256, trainer()) == pytest.approx(
        alone / 2, abs=1
    )


def test_easy_data_stops_early_and_huge_data_has_one_epoch():
    assert epochs({"train": images(100, 1, 70)}, 192, 192, trainer()) == 6
    assert epochs({"train": images(100, 1, 70)}, 192, 192, trainer("cuda")) == 12
    assert epochs({"train": images(30_000, 1, 70)}, 192, 192, trainer()) == 1


def test_a_gpu_gets_larger_batches():
    assert budget.choose_batch_size(trainer()) == 4
    assert budget.choose_batch_size(trainer("cuda", world_size=2)) == 32


@pytest.mark.parametrize(
    ("trunk", "dropped", "speed"),
    [("convnext_tiny", 0, 1), ("convnext_tiny", 1, 1), ("mobilenetv4_conv_small", 0, 8)],
)
def test_the_speed_of_the_recipes_networks(trunk, dropped, speed):
    parts = {"name": "timm", "model": trunk, "drop_stages": dropped}, {"name": "dense"}
    network = Yolo(Architecture(trunk=parts[0], head=parts[1], dense=True, classes=("a",)))
    assert budget.speed_of(network) == speed and network.training


def test_a_faster_network_gets_more_epochs_and_unlabelled_images_cost_some():
    splits = {"train": images(100, 400, 4)}
    assert budget.Work(splits, 512, 256).epochs(trainer(), 8) == 586
    assert budget.Work(splits, 512, 256, unlabelled=100).epochs(trainer(), 8) == 293
