from types import SimpleNamespace

import pytest
import torch
from hydra import compose, initialize_config_dir
from lightning.pytorch.callbacks import Timer

from yolo_lightning.cli.config import resolve
from yolo_lightning.system.components import build
from yolo_lightning.system.presets import CONF
from yolo_lightning.training.optimisation import ProgressScheduler


def schedule(name):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return build(resolve(compose("train", [f"schedule={name}"])), "schedule")


def test_the_papers_rates_at_the_papers_epochs():
    paper, steps = schedule("paper"), 16_551 // 64
    at = [0, 300, 600, 75 * steps - 1, 75 * steps, 105 * steps - 1, 105 * steps, 135 * steps - 1]
    expected = [1e-3, 5.5e-3, 1e-2, 1e-2, 1e-3, 1e-3, 1e-4, 1e-4]
    assert [1e-2 * paper(step / (135 * steps)) for step in at] == pytest.approx(expected, rel=1e-3)


def test_cosine():
    cosine = schedule("cosine")
    assert [cosine(at) for at in (0, 0.05, 0.525, 1)] == pytest.approx([0.1, 1, 0.505, 0.01])


def test_a_slow_first_step_does_not_use_up_the_warm_up():
    timer = Timer({"seconds": 100})
    trainer = SimpleNamespace(global_step=0, estimated_stepping_batches=10**9, callbacks=[timer])
    trainer.strategy = SimpleNamespace(broadcast=lambda value: value)
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler, shares = ProgressScheduler(optimizer, lambda share: share, trainer), []
    for seconds in (20, 28, 60, 101):
        trainer.global_step += 1
        timer.time_elapsed = lambda *_, seconds=seconds: seconds
        shares += scheduler.get_lr()
    assert shares == pytest.approx([0, 0.1, 0.5, 1], abs=1e-6)
