import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from yolo_lightning.boxes import Detections, iou
from yolo_lightning.grid import decode, encode, select, split_prediction, suppress


def found_in(output, classes, nms_iou=0.5, boxes_per_cell=1):
    boxes, scores = decode(split_prediction(output[None], boxes_per_cell))
    return select(boxes[0].numpy(), scores[0].numpy(), (200, 100), classes, 0.001, nms_iou)


def test_an_image_without_objects_has_an_empty_target():
    assert not encode(np.empty((0, 4)), np.empty(0), 7).any()


def test_a_box_goes_to_the_cell_of_its_centre():
    target = encode(np.array([[120, 140, 200, 260]]) / 448, np.array([4]), 7)
    assert target[3, 2] == pytest.approx([1, 0.5, 0.125, 80 / 448, 120 / 448, 4])
    assert target[..., 0].sum() == 1


@pytest.mark.parametrize("seed", range(20))
def test_encoding_then_decoding_returns_the_boxes(seed):
    rng = np.random.default_rng(seed)
    s = int(rng.integers(2, 15))
    cells = np.column_stack(np.divmod(rng.permutation(s * s)[:4], s))
    centres = (cells + rng.uniform(0.05, 0.95, (4, 2))) / s
    reach = np.minimum(centres, 1 - centres) * rng.uniform(0.1, 1, (4, 2))
    boxes = np.hstack([centres - reach, centres + reach])

    target = torch.from_numpy(encode(boxes, np.arange(4), s))
    one_hot = torch.nn.functional.one_hot(target[..., 5].long(), 4)
    output = torch.cat([target[..., 1:3], target[..., 3:5].sqrt(), target[..., :1], one_hot], -1)
    found = found_in(output, tuple("abcd"))

    assert sorted(found.labels) == [0, 1, 2, 3]
    assert found.boxes == pytest.approx(boxes[found.labels] * (200, 100, 200, 100), abs=1e-3)


def test_every_class_gets_a_score_and_two_negatives_make_none():
    cell = torch.tensor([[[0.5, 0.5, 0.5, 0.5, 0.8, 0.25, 0.5, -0.9]]])
    found = found_in(cell, tuple("abc"))
    assert found.names == ["b", "a"]
    assert found.scores == pytest.approx([0.4, 0.2])
    cell[..., 4] = -0.8
    assert found_in(cell, tuple("abc")).boxes.shape == (0, 4)


def test_nms_works_within_a_class_and_can_be_switched_off():
    cell = torch.tensor([[[0.5, 0.5, 0.7, 0.7, 0.6, 0.5, 0.5, 0.72, 0.7, 0.9, 1.0, 0.5]]])
    assert found_in(cell, ("a", "b"), 0.5, 2).scores == pytest.approx([0.9, 0.45])
    assert found_in(cell, ("a", "b"), None, 2).scores == pytest.approx([0.9, 0.6, 0.45, 0.3])


def test_iou_of_empty_boxes_is_zero():
    assert iou(torch.zeros(4), torch.zeros(4)) == 0
    assert iou(torch.tensor([0.0, 0, 2, 2]), torch.tensor([1.0, 1, 3, 3])) == pytest.approx(1 / 7)


def test_reach_takes_the_near_cells_however_small_the_object():
    target = encode(np.array([[0.25, 0.05, 0.75, 0.95]]), np.array([1]), 5, reach=1)
    assert np.argwhere(target[..., 0]).tolist() == [[1, 2], [2, 1], [2, 2], [2, 3], [3, 2]]
    assert target[1, 2] == pytest.approx([1, 0.5, 1.5, 0.5, 0.9, 1])
    corner = encode(np.array([[0.09, 0.09, 0.11, 0.11]]), np.array([1]), 5, reach=1.1)
    assert np.argwhere(corner[..., 0]).tolist() == [[0, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("seed", range(10))
def test_reach_takes_no_objects_own_cell_and_every_cell_holds_a_true_box(seed):
    rng = np.random.default_rng(seed)
    boxes, labels = np.sort(rng.random((6, 2, 2)), axis=1).reshape(6, 4), np.arange(6)
    own, wide = encode(boxes, labels, 9), encode(boxes, labels, 9, reach=2.5)
    assert (wide[own[..., 0] > 0] == own[own[..., 0] > 0]).all()
    for row, column in np.argwhere(wide[..., 0]):
        _, x, y, w, h, label = wide[row, column]
        x, y = (column + x) / 9, (row + y) / 9
        found = [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
        assert found == pytest.approx(boxes[int(label)], abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_nms_keeps_what_torchvision_keeps(seed):
    """Whole pixels and few scores make ties and empty boxes."""
    rng = np.random.default_rng(seed)
    low = rng.integers(0, 30, (200, 2))
    boxes = np.hstack([low, low + rng.integers(0, 20, (200, 2))]).astype(np.float32)
    found = Detections(boxes, rng.integers(-3, 20, 200) / 20, rng.integers(0, 3, 200))
    nms_iou = [0, 0.25, 0.5, 0.437, 1][seed % 5]
    tensors = map(torch.from_numpy, (boxes.astype(float), found.scores, found.labels))
    wanted = found[batched_nms(*tensors, nms_iou).numpy()]
    assert suppress(found, nms_iou).boxes.tolist() == wanted.boxes.tolist()
