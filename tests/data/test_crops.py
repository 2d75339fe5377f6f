import numpy as np
import pytest
from helpers import objects

from yolo_lightning.data.crops import Crops, choose_image_size, choose_size
from yolo_lightning.data.samples import Sample


def test_boxes_follow_their_pixels():
    rng, kept = np.random.default_rng(0), 0
    for _ in range(200):
        size = rng.integers(40, 900, 2)
        low = (rng.uniform(0, 0.6, 2) * size).astype(int)
        high = low + (rng.uniform(0.15, 0.4, 2) * size).astype(int)
        image = np.zeros((size[1], size[0], 3), np.uint8)
        image[low[1] : high[1], low[0] : high[0]] = 255
        box, side = np.array([[*low / size, *high / size]]), rng.choice([64, 128, 300])
        crop, boxes, labels = Crops(128).crop(image, box, np.array([3]), side, rng)
        assert crop.shape == (128, 128, 3) and len(boxes) == len(labels)
        if len(boxes):
            rows, columns = np.nonzero(crop[..., 0] > 127)
            drawn = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            assert boxes[0] * 128 == pytest.approx(drawn, abs=1)
            kept += 1
    assert kept > 140


@pytest.mark.parametrize(("focus", "least", "most"), [(1, 50, 50), (0, 0, 5)])
def test_focus_finds_a_rare_object_in_a_large_image(focus, least, most):
    image, box = np.zeros((2000, 2000, 3), np.uint8), np.array([[0.7, 0.2, 0.705, 0.205]])
    rng, crops = np.random.default_rng(0), Crops(128, focus=focus)
    assert (
        least
        <= sum(len(crops.crop(image, box, np.zeros(1), 2000, rng)[1]) for _ in range(50))
        <= most
    )


@pytest.mark.parametrize("size", [(1, 1), (5000, 2), (2, 5000)])
def test_odd_images_without_objects(size):
    image, rng = np.zeros((*size, 3), np.uint8), np.random.default_rng(0)
    for _ in range(20):
        crop, boxes, _ = Crops(64).crop(image, np.empty((0, 4)), np.empty(0), 448, rng)
        assert crop.min() == 0 and boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("width", "side", "expected"),
    [(20, 896, 256), (20, 192, 192), (900, 512, 512), (1000, 2048, 640)],
)
def test_a_crop_has_room_for_the_objects(width, side, expected):
    assert choose_size([Sample("", (1000, 1000), objects((0, 0, 0, width, 20)))], side) == expected


@pytest.mark.parametrize(
    ("sides", "expected"), [([700], 192), ([100], 448), ([200, 200, 50], 512), ([5], 1504)]
)
def test_the_input_is_just_large_enough_for_the_objects(sides, expected):
    labelled = objects(*((side, 0, 0, side, side) for side in sides))  # each size is a class
    assert choose_image_size([Sample("", (1000, 1000), labelled)]) == expected


def test_check_data_draws_crops(command, tmp_path):
    command("check_data", "augment=crops", "data.train_images=8", "hydra.run.dir=run")
    assert (tmp_path / "run/plots/samples.jpg").stat().st_size > 10_000
