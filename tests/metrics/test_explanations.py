import numpy as np
import pytest
from helpers import detections, objects

from yolo_lightning.boxes import pairwise_iou
from yolo_lightning.metrics.coco import coco_ap
from yolo_lightning.metrics.error_types import TYPES, VOC_SIMILAR, error_shares, similarity
from yolo_lightning.metrics.operating_point import BACKGROUND, at_thresholds, best_f1, confusions
from yolo_lightning.metrics.rescoring import rescore
from yolo_lightning.metrics.voc import VocMeanAveragePrecision

CLASSES = "bird", "cat", "aeroplane", "sofa"
A, B, C = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)


def metric_of(found, truth):
    metric = VocMeanAveragePrecision(len(CLASSES))
    metric.update(found, truth)
    return metric


def shares(found, truth):
    outcomes = metric_of(found, truth).outcomes()
    return error_shares(found, truth, outcomes, similarity(CLASSES, VOC_SIMILAR))


@pytest.mark.parametrize(
    ("box", "neighbour", "expected"),
    [
        (A, 0, "correct"),
        ((0, 0, 10, 5), 0, "correct"),
        ((0, 0, 10, 4.9), 0, "localisation"),
        ((0, 0, 10, 1), 0, "localisation"),
        ((0, 0, 10, 0.9), 0, "background"),
        ((5, 0, 25, 10), 0, "localisation"),  # as near to a similar object, but its own comes first
        (B, 0, "similar"),
        ((20, 0, 30, 1), 0, "similar"),
        (B, 2, "other"),  # aeroplanes are like birds and birds like cats, but no more
        (B, 3, "other"),
        (C, 0, "background"),
    ],
)
def test_each_type_of_error(box, neighbour, expected):
    result = shares([detections((1, 0.9, *box))], [objects((1, *A), (neighbour, *B))])
    assert result[1].tolist() == [float(name == expected) for name in TYPES]


def test_only_the_n_best_count_and_a_duplicate_is_a_localisation_error():
    truth = [objects((1, *A), (1, *B, True)), objects((1, *A)), objects((1, *A), (1, *B))]
    found = [
        detections((1, 0.9, *A), (1, 0.8, *A), (1, 0.85, *B)),  # the last is of a difficult one
        detections((1, 0.7, *C), (1, 0.1, *A)),
        detections((1, 0.6, *B)),
    ]
    result = shares(found, truth)
    assert result[1].tolist() == [0.5, 0.25, 0, 0, 0.25]
    assert np.isnan(result[[0, 2, 3]]).all()


def test_the_best_threshold_never_parts_equal_scores():
    truth = [objects((0, *A), (1, *B), (1, *C))]
    wrong = [(0, 0.4, *B)] * 4
    found = [detections((0, 0.9, *A), (1, 0.6, *B), (1, 0.4, *C), *wrong)]
    assert best_f1(metric_of(found, truth).rankings()) == pytest.approx((0.5, 0.8, 1, 2 / 3))


def test_confusions():
    truth = objects((0, *A), (1, *B), (2, *C), (3, 60, 0, 70, 10, True))
    found = detections((1, 0.9, *A), (0, 0.5, *A), (3, 0.9, *B), (3, 0.9, 60, 0, 70, 10))
    assert sorted(confusions(found, truth, 0.5).tolist()) == [[-1, 1], [0, 0], [1, 3], [2, -1]]
    assert confusions(detections(), objects(), 0.5).shape == (0, 2)


@pytest.mark.parametrize("seed", range(20))
def test_background_and_thresholds_agree_everywhere(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 40, (30, 2))
    rows = [(rng.integers(2), *each, *each + 12) for each in corners]
    truth = objects(*rows[:6])
    found = detections(*((n, rng.integers(1, 9) / 10, *box) for n, *box in rows[3:]))
    on_nothing = (pairwise_iou(found.boxes, truth.boxes) < 0.1).all(axis=1)
    is_background = confusions(found, truth[:2], 0.5, truth)[: len(found), 0] == BACKGROUND
    assert is_background.tolist() == on_nothing.tolist()
    for n in range(len(found)):
        if found.labels[n] in truth.labels:
            assert shares([found[[n]]], [truth])[found.labels[n], -1] == on_nothing[n]

    metric, thresholds = metric_of([found], [truth]), np.arange(4) / 10
    for at, values in zip(thresholds, at_thresholds(metric.rankings(), thresholds).T, strict=True):
        hits = metric.outcomes()[found.scores > at]
        expected = hits.mean(), hits.sum() / 6, 2 * hits.sum() / (len(hits) + 6)
        assert values == pytest.approx(expected)


def test_rescoring_raises_what_yolo_agrees_with():
    other = detections((0, 0.5, *A), (1, 0.5, *A), (0, 0.5, *B))
    yolo = detections((0, 0.5, 0, 0, 10, 8), (0, 0.1, *A), (0, 0.9, 20, 0, 30, 4))
    assert rescore(other, yolo, 1).scores == pytest.approx([0.9, 0.5, 0.5])
    assert rescore(other, detections(), 1).scores == pytest.approx([0.5] * 3)


def test_coco_looks_at_the_hundred_best_of_each_class():
    wrong = [(0, 0.9, *C)] * 99
    truth = [objects((0, *A), (0, *B), (1, *C))]
    found = detections((0, 0.4, *B), *wrong, (0, 0.5, *A), (1, 0.1, *C))
    ap, summary = coco_ap([found], truth, 3)
    assert ap[:2] == pytest.approx([51 / 101 / 100, 1])
    assert (summary["ar1"], summary["ar100"]) == (0.5, 0.75)


def test_coco_averages_over_overlaps_and_ignores_difficult_objects():
    truth = [objects((0, *A), (0, *B, True))]
    ap, summary = coco_ap([detections((0, 0.9, *B), (0, 0.8, 0, 0, 10, 7.2))], truth, 2)
    assert ap[0] == pytest.approx(0.5) and np.isnan(ap[1])  # 5 of the 10 thresholds
    assert (summary["ap50"], summary["ap75"], summary["ap_large"]) == (pytest.approx(1), 0, None)
    assert coco_ap([detections()], truth, 2)[0][0] == 0
