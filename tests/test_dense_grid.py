"""The dense grid's coding, its loss, and voting."""

import numpy as np
import pytest
import torch
from helpers import detections
from torch.nn.utils.rnn import pad_sequence

from yolo_lightning.dense_grid import BINS, DensePrediction, cell_centres, decode, encode, vote
from yolo_lightning.losses import aligned
from yolo_lightning.losses.aligned import AlignedLoss, _two_hot, responsible_cells


def target(*images):
    """Each image is rows of (label, x_min, y_min, x_max, y_max)."""
    tables = (np.array(rows, float).reshape(-1, 5) for rows in images)
    return pad_sequence([torch.from_numpy(encode(t[:, 1:], t[:, 0])) for t in tables], True)


def random_prediction(images=1, rows=6, columns=8):
    generator = torch.Generator().manual_seed(0)
    edges = (
        torch.randn(images, rows, columns, 4, BINS, generator=generator) - torch.arange(BINS) / 2
    )
    return DensePrediction(edges, torch.randn(images, rows, columns, 2, generator=generator))


def predicting(box, rows=6, columns=8):
    """Every cell predicts `box`, as far as it can reach it."""
    prediction = random_prediction(1, rows, columns)
    centres, box = cell_centres(prediction), torch.tensor(box)
    edges = _two_hot(torch.cat([centres - box[:2], box[2:] - centres], -1)).clamp(min=1e-12).log()
    return DensePrediction(edges.view_as(prediction.edges), torch.zeros_like(prediction.classes))


def test_a_box_comes_back_from_every_cell_inside_it():
    boxes, scores = decode(predicting([10.0, 9.0, 51.5, 30.0]))
    inside = boxes.view(6, 8, 4)[1:4, 1:6].reshape(-1, 4) * torch.tensor([64, 48, 64, 48])
    assert inside.numpy() == pytest.approx(np.tile([10, 9, 51.5, 30], (15, 1)), abs=1e-3)
    assert scores.shape == (1, 48, 2) and (scores == 0.5).all()


def test_the_terms_of_a_perfect_box():
    box = [10.0, 9.0, 51.5, 30.0]
    terms = AlignedLoss(lambda_noobj=2)(predicting(box), target([[1, *box]]))
    # 10 cells of weight 1, and 96 scores of 0.5.
    assert terms["box"] == pytest.approx(0, abs=1e-4)
    assert terms["object"] == pytest.approx(np.log(2), abs=1e-4)
    assert terms["no_object"] == pytest.approx(2 * 86 * np.log(2) / 10, rel=1e-3)


def test_an_object_smaller_than_a_cell_gets_the_cells_around_it():
    cells, weights = responsible_cells(random_prediction(), target([[0, 15, 15, 17, 17]]), 10)
    assert sorted(cells[weights > 0].tolist()) == [9, 10, 17, 18]


def test_a_contested_cell_goes_to_the_object_that_its_box_fits():
    box = [10.0, 9.0, 51.5, 30.0]
    _, weights = responsible_cells(predicting(box), target([[0, 12, 9, 50, 30], [1, *box]]), 48)
    assert (weights > 0).sum(-1).tolist() == [[0, 15]]


def test_padding_order_and_chunks_change_nothing(monkeypatch):
    rows = [[0, 2, 3, 30, 20], [1, 20, 10, 60, 45], [1, 40, 2, 50, 12]]
    expected = AlignedLoss()(random_prediction(), target(rows))
    monkeypatch.setattr(aligned, "MAX_PAIRS", 1)
    padded = torch.cat([target(rows[::-1]), torch.zeros(1, 4, 6)], dim=1)
    torch.testing.assert_close(AlignedLoss()(random_prediction(), padded), expected)


def test_images_without_objects_teach_only_low_scores():
    prediction = DensePrediction(*(each.requires_grad_() for each in random_prediction(2)))
    sum(AlignedLoss()(prediction, target([], [])).values()).backward()
    assert (prediction.edges.grad == 0).all() and (prediction.classes.grad > 0).all()


def test_descending_the_loss_finds_the_boxes():
    rows = [[0, 2, 3, 30, 20], [1, 34, 10, 60, 45]]
    prediction = DensePrediction(*(each.requires_grad_() for each in random_prediction()))
    optimizer = torch.optim.Adam(prediction, 0.2)
    for _ in range(120):
        optimizer.zero_grad()
        sum(AlignedLoss()(prediction, target(rows)).values()).backward()
        optimizer.step()
    boxes, scores = (each[0].detach() for each in decode(prediction))
    best = boxes[scores.argmax(0)] * torch.tensor([64, 48, 64, 48])
    assert best.numpy() == pytest.approx(np.array(rows)[:, 1:], abs=0.7)


def test_only_strong_overlapping_boxes_of_the_class_vote():
    candidates = detections(
        (0, 0.8, 0, 0, 10, 10),
        (0, 0.4, 0, 0, 10, 8),  # weighs 0.8 × 0.16, against 0.64
        (0, 0.2, 0, 0, 9, 10),
        (0, 0.7, 5, 0, 15, 10),
        (1, 0.7, 0, 0, 10, 9),
    )
    assert vote(candidates[:1], candidates).boxes[0] == pytest.approx([0, 0, 10, 10 - 2 / 6])
    assert len(vote(candidates[:0], candidates)) == 0
