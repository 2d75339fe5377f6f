import numpy as np
import pytest
import torch
from helpers import results, tiny_architecture

from yolo_lightning import Detector, UserError
from yolo_lightning.data.shapes import CLASSES
from yolo_lightning.grid import decode
from yolo_lightning.models.checkpoint import snapshot, write_checkpoint
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.resizing import resized

HEAD = {"name": "convolutional", "filters": 8, "depth": 1}


def network(**settings):
    torch.manual_seed(0)
    settings = {"head": HEAD, "image_size": 64, "grid_size": 8, "classes": CLASSES} | settings
    return Yolo(tiny_architecture(bounded=True, **settings)).eval()


@pytest.mark.parametrize("grid", [4, 8, 16])
def test_the_same_pixels_give_the_same_box_in_a_larger_input(grid):
    small = network(grid_size=grid)
    image = torch.randint(256, (1, 96, 96, 3), dtype=torch.uint8)
    before, after = small(image[:, :64, :64]), resized(small, 96)(image)
    assert after.offsets.shape[1] == grid * 3 // 2
    # In the first cell, which sees nothing of what was added.
    torch.testing.assert_close(
        after.root_sizes[0, 0, 0] ** 2 * 96, before.root_sizes[0, 0, 0] ** 2 * 64
    )
    torch.testing.assert_close(decode(after)[1][0, 0], decode(before)[1][0, 0])


def test_the_commands_and_exports_take_it(command, tmp_path):
    write_checkpoint(tmp_path / "a.ckpt", snapshot(network()))
    image = np.random.default_rng(0).integers(0, 256, (1, 96, 96, 3), np.uint8)
    expected = Detector.load(tmp_path / "a.ckpt", image_size=96, precision="fp32").runtime(image)
    for kind in "weights", "onnx":
        command(
            "export",
            "checkpoint=a.ckpt",
            "image_size=96",
            f"format={kind}",
            f"hydra.run.dir={kind}",
        )
        exported = Detector.load(tmp_path / kind, precision="fp32").runtime(image)
        assert exported[0] == pytest.approx(expected[0], abs=1e-4)
    with pytest.raises(UserError, match="was exported at 96 px"):
        Detector.load(tmp_path / "onnx", image_size=64)
    command(
        "evaluate", "checkpoint=a.ckpt", "image_size=32", "data.test_images=4", "hydra.run.dir=out"
    )
    assert results(tmp_path / "out")["image_size"] == 32


@pytest.mark.parametrize(
    ("settings", "side", "message"),
    [
        ({}, 100, "multiples of 8 px"),
        ({"head": tiny_architecture().head}, 96, "its head is neither"),
        ({"trunk": {"name": "timm", "model": "test_vit"}}, 96, "weights for each position"),
    ],
)
def test_what_cannot_be_resized_is_refused(settings, side, message):
    with pytest.raises(UserError, match=message):
        resized(network(**settings), side)
