import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import tiny_architecture, write_image
from PIL import Image

from yolo_lightning import Detector, UserError
from yolo_lightning.grid import decode
from yolo_lightning.inference.torch_runtime import TorchRuntime
from yolo_lightning.models.network import Yolo


def test_every_kind_of_source_gives_the_same(checkpoint, tmp_path):
    detector, path = Detector.load(checkpoint, precision="fp32"), write_image(tmp_path / "a.png")
    with Image.open(path) as image:
        sources = [str(path), image, np.asarray(image), np.asarray(image.convert("RGBA"))]
        first, others = detector(path), detector(sources * 3)
    assert len(first) > 3 and len(others) == 12 and detector([]) == []
    assert first.scores.min() > 0.2 and (np.diff(first.scores) <= 0).all()
    for other in others:
        assert other.names == first.names
        assert other.boxes == pytest.approx(first.boxes, abs=1e-3)


def test_boxes_are_in_the_originals_pixels(checkpoint):
    detector = Detector.load(checkpoint)
    small, large = (detector(np.full(shape, 90, np.uint8)) for shape in [(50, 100), (150, 200)])
    assert large.boxes == pytest.approx(small.boxes * (2, 3, 2, 3), rel=1e-5)
    assert large.boxes.min() >= 0 and (large.boxes.max(axis=0)[2:] <= (200, 150)).all()


def test_drawing_marks_the_box_on_a_copy(checkpoint):
    detector, image = Detector.load(checkpoint), np.zeros((300, 400, 3), np.uint8)
    found = detector(image)[:1]
    left, top, right, bottom = found.boxes[0].round().astype(int)
    drawn = detector.draw(image, found)
    assert drawn[bottom - 1, left:right].any(axis=1).all() and not image.any()
    assert not drawn[(top + bottom) // 2 + 10, (left + right) // 2].any()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), (None, 0.03)])
@pytest.mark.parametrize(
    "settings", [{}, {"image_size": 50}, {"trunk": {"name": "timm", "model": "test_resnet"}}]
)
def test_the_fast_path_computes_the_network(settings, precision, tolerance):
    torch.manual_seed(0)
    network = Yolo(tiny_architecture(batch_norm=True, calm_start=True, **settings))
    side = network.architecture.image_size
    images = torch.randint(256, (3, side, side, 3), dtype=torch.uint8)
    network(images)
    expected = decode(network.eval()(images))
    for ours, theirs in zip(
        TorchRuntime(network, None, precision)(images.numpy()), expected, strict=True
    ):
        assert ours == pytest.approx(theirs.detach().numpy(), abs=tolerance)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())


def test_it_imports_no_training_library(checkpoint):
    code = (
        "import sys, numpy; from yolo_lightning import Detector;"
        f"Detector.load({str(checkpoint)!r}).draw(numpy.zeros((9, 9, 3), 'uint8'));"
        "print({'lightning', 'hydra', 'wandb', 'albumentations'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_score": 50}, "min_score"),
        ({"precision": "int4"}, "precision"),
        ({"device": "cuda"}, "device"),
    ],
)
def test_bad_settings_are_named(checkpoint, settings, message):
    with pytest.raises(UserError, match=f"^{message}: "):
        Detector.load(checkpoint, **settings)


def test_one_call_takes_its_own_threshold_and_classes(checkpoint):
    detector, image = Detector.load(checkpoint, min_score=0.99), np.zeros((30, 40, 3), np.uint8)
    every = detector(image, min_score=0.01)
    name = every.names[0]
    (some,) = detector([image], min_score=0.01, classes=name)
    assert len(detector(image)) == 0 and 0 < len(some) == every.names.count(name) < len(every)
    with pytest.raises(UserError, match="no 'dog'"):
        detector(image, classes=["dog"])


def test_the_raw_grid_holds_every_detection(checkpoint):
    detector, image = Detector.load(checkpoint, min_score=0.01), np.zeros((30, 60, 3), np.uint8)
    grid, found = detector.grid(image), detector(image)
    scores = grid.confidences[..., None] * grid.classes[:, :, None]
    *place, label = np.unravel_index(scores.argmax(), scores.shape)
    assert grid.boxes.shape == (3, 3, 2, 4) and grid.cell == (20, 10)
    assert grid.boxes[tuple(place)] == pytest.approx(found.boxes[0]) and label == found.labels[0]
