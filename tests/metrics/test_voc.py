import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import torch
from helpers import detections, objects

from yolo_lightning.boxes import iou
from yolo_lightning.metrics.voc import VocMeanAveragePrecision

A, B = (0, 0, 10, 10), (20, 20, 30, 30)


def score(found, truth, protocol="voc12", classes=1):
    metric = VocMeanAveragePrecision(classes, protocol)
    metric.update(found, truth)
    return metric.compute()


@pytest.mark.parametrize(
    ("found", "truth", "expected"),
    [
        ([], [(0, *A)], 0),
        ([(0, 0.9, *A)], [(0, *A)], 1),
        ([(0, 0.9, 0, 0, 10, 5)], [(0, *A)], 1),  # an IoU of exactly a half
        ([(0, 0.9, *B), (0, 0.8, *A)], [(0, *A)], 0.5),
        ([(0, 0.9, *B), (0, 0.9, *A)], [(0, *A)], 0.5),  # ties keep their order
        ([(0, 0.9, *B), (0, 0.85, *B), (0, 0.8, *A)], [(0, *A), (0, *B, True)], 1),
        # The second detection's best object is taken; that another is free does not help.
        ([(0, 0.9, *A), (0, 0.8, *A)], [(0, *A), (0, 0, 0, 10, 12)], 0.5),
    ],
)
def test_matching(found, truth, expected):
    assert score([detections(*found)], [objects(*truth)])["map"] == expected


def test_a_recall_of_exactly_three_tenths_reaches_its_level():
    found = [detections((0, 0.9, *A))] * 3 + [detections()] * 7
    assert score(found, [objects((0, *A))] * 10, "voc07")["map"].item() == pytest.approx(4 / 11)


def test_a_class_without_objects_is_left_out():
    result = score([detections((0, 0.9, *A), (1, 0.9, *B))], [objects((0, *A))], classes=2)
    assert result["map"] == 1
    assert result["ap"][1].isnan()


def test_memory_does_not_grow_with_the_pairs_of_boxes():
    boxes = [(x, y, x + 9, y + 9) for x in range(0, 400, 10) for y in range(0, 250, 10)]
    found, truth = detections(*((0, 0.5, *b) for b in boxes)), objects(*((0, *b) for b in boxes))
    tracemalloc.start()
    try:
        assert score([found] * 5, [truth] * 5)["map"].item() == pytest.approx(1)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def devkit_ap(found, truth, label, protocol):
    """The devkit's loop."""
    found = [each[each.labels == label] for each in found]
    ranked = [(-d.scores[i], n, d.boxes[i]) for n, d in enumerate(found) for i in range(len(d))]
    truth = [each[each.labels == label] for each in truth]
    positives = sum(int((~each.difficult).sum()) for each in truth)
    taken, hits, points = set(), 0, []
    for _, n, box in sorted(ranked, key=lambda row: row[0]):
        overlaps = iou(torch.tensor(box), torch.tensor(truth[n].boxes))
        if len(overlaps) and overlaps.max() >= 0.5:
            best = int(overlaps.argmax())
            if truth[n].difficult[best]:
                continue
            hits += (n, best) not in taken
            taken.add((n, best))
        points.append((Fraction(hits, positives), hits / (len(points) + 1)))
    if protocol == "voc07":
        levels = [Fraction(n, 10) for n in range(11)]
    else:
        levels = [Fraction(n + 1, positives) for n in range(positives)]
    return np.mean([max((p for r, p in points if r >= level), default=0) for level in levels])


@pytest.mark.parametrize("protocol", ["voc07", "voc12"])
@pytest.mark.parametrize(("seed", "most"), [*((n, 5) for n in range(10)), (0, 120), (1, 120)])
def test_equals_the_devkits_loop_in_any_order_of_updates(seed, most, protocol):
    rng = np.random.default_rng(seed)

    def box():
        corner = rng.integers(0, 4, 2)
        return *corner, *(corner + rng.integers(3, 7, 2))

    truth = [
        objects(*((rng.integers(2), *box(), rng.random() < 0.2) for _ in range(rng.integers(most))))
        for _ in range(12)
    ]
    found = [
        detections(
            *((rng.integers(2), rng.integers(9) / 8, *box()) for _ in range(rng.integers(most + 4)))
        )
        for _ in range(12)
    ]
    metric = VocMeanAveragePrecision(2, protocol)
    for part in [*np.split(rng.permutation(12), 3), []]:
        metric.update([found[n] for n in part], [truth[n] for n in part], list(part))
    expected = [devkit_ap(found, truth, label, protocol) for label in range(2)]
    assert metric.compute()["ap"].tolist() == pytest.approx(expected)
