"""When tiles are used, with a stand-in network that finds white squares of the sizes it knows."""

import cv2
import numpy as np
import pytest
from helpers import tiny_architecture

from yolo_lightning.errors import UserError
from yolo_lightning.framing import resize, size_of
from yolo_lightning.inference.search import Search
from yolo_lightning.models.provenance import Provenance

TRAINED = Provenance(typical_image=800, largest_image=900, typical_object=0.1)


def scene(size, *squares):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for left, top, side in squares:
        image[top : top + side, left : left + side] = 255
    return image


def search(image, side=416, tiles="auto", provenance=TRAINED, known=(14, 400)):
    """The squares that are found, and how many inputs that took."""
    inputs = []

    def run(images):
        inputs.append(images)
        stats = cv2.connectedComponentsWithStats(np.uint8(images[0, ..., 0] > 127))[2][1:]
        stats = stats[(stats[:, 2:4].max(1) >= known[0]) & (stats[:, 2:4].max(1) <= known[1])]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]) / (size_of(images[0]) * 2)
        scores = np.minimum(0.9, 0.4 + stats[:, 2:3] / 1000) * [1, 0]
        return boxes[None].astype(np.float32), scores[None].astype(np.float32)

    architecture = tiny_architecture(
        head={"name": "dense"}, dense=True, grid_size=7, image_size=side
    )
    finder = Search(architecture, provenance, run, tiles)
    (boxes,), (scores,) = run(resize(image, finder.input_size(size_of(image)))[None])
    found = finder.detections((boxes, scores), size_of(image), lambda: image, 0.3, 0.5)
    return np.array(sorted([x, y, right - x] for x, y, right, _ in found.boxes.tolist())), len(
        inputs
    )


def test_a_wider_scene_gives_each_object_once_wherever_the_seams_fall():
    squares = [(left, 100 + left // 3 % 900, 60) for left in range(20, 5900, 97)]
    found, inputs = search(scene((6000, 1200), *squares))
    assert inputs == 4 and found == pytest.approx(np.array(squares), abs=3)
    assert len(search(scene((6000, 1200), *squares), tiles=False)[0]) == 0


def test_an_object_too_large_for_any_tile_comes_from_the_whole_image():
    squares = [(100, 100, 60), (300, 100, 150), (700, 100, 150), (1500, 100, 2000)]
    found, _ = search(scene((6000, 2400), *squares))
    assert found == pytest.approx(np.array(squares), abs=12)


def test_large_objects_do_not_hide_that_a_scene_is_wider():
    squares = [(100, 100, 60), (300, 100, 150), (500, 700, 150)]
    squares += [(left, 100, 400) for left in (900, 1500, 2100)]
    found, _ = search(scene((6000, 2400), *squares))
    assert found == pytest.approx(np.array(squares), abs=12)


def test_the_same_scene_with_more_pixels_costs_no_tiles():
    found, inputs = search(scene((4000, 3000), (500, 500, 350), (2000, 900, 380)))
    assert (len(found), inputs) == (2, 1)


def test_tiles_that_lose_what_the_whole_image_shows_are_not_trusted():
    image = scene((4000, 3000), (500, 500, 200), (2000, 900, 200), (100, 100, 40))
    found, inputs = search(image, known=(14, 60))
    assert inputs > 1 and found[:, 2] == pytest.approx([200, 200], abs=9)
    assert search(image, known=(14, 60), tiles=True)[0][0] == pytest.approx([100, 100, 40], abs=3)


def test_a_model_of_large_objects_sees_images_whole():
    provenance = TRAINED.model_copy(update={"typical_object": 0.6})
    assert search(scene((4000, 3000)), provenance=provenance)[1] == 1


def test_a_model_of_large_images_always_uses_tiles():
    squares = [(10, 10, 20), (1270, 1270, 20), (2900, 100, 20)]
    provenance = Provenance(typical_image=3000, largest_image=3000, typical_object=0.007)
    found, inputs = search(scene((3000, 3000), *squares), 3000, provenance=provenance)
    assert inputs == 10 and found == pytest.approx(np.array(squares), abs=1.5)


def test_the_papers_networks_refuse_tiles():
    with pytest.raises(UserError, match="tiles"):
        Search(tiny_architecture(), Provenance(), None, True)
