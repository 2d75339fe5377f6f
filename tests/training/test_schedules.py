import pytest
from hydra import compose, initialize_config_dir

from yolo_lightning.cli.config import resolve
from yolo_lightning.system.components import build
from yolo_lightning.system.presets import CONF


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
