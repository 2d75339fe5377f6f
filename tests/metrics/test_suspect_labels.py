from dataclasses import replace

import numpy as np
import pytest
from helpers import detections, objects

from yolo_lightning.metrics.suspect_labels import suspect_labels

A, B, SHIFTED = (0, 0, 10, 10), (20, 0, 30, 10), (6, 0, 16, 10)  # the last has IoU 0.25 with A


def doubts(found, truth, scored=(0, 1)):
    suspects = suspect_labels(found, truth, np.array(scored), 0.2, 0.5)
    return [(each.kind, round(each.suspicion, 4), *each[2:]) for each in suspects]


@pytest.mark.parametrize(
    ("found", "truth", "expected"),
    [
        ([], [], []),
        ([], [(0, *A)], []),  # a detector that finds nothing says nothing about the labels
        ([(0, 0.9, *A), (0, 0.8, *A)], [(0, *A)], []),
        ([(0, 0.2, *A)], [], []),
        ([(1, 0.5, *A), (0, 0.9, *A)], [], [("missing label", 0.9, 0, None, 1)]),
        ([(1, 0.9, *A), (0, 0.3, *A)], [(0, *A)], [("wrong class", 0.6, 0, 0, 0)]),
        ([(1, 0.3, *A), (0, 0.9, *A)], [(0, *A)], []),
        ([(0, 0.8, *SHIFTED)], [(0, *A)], [("wrong box", 0.7, 0, 0, 0)]),
        ([(0, 0.8, *SHIFTED), (0, 0.9, *A)], [(0, *A)], [("missing label", 0.6, 0, None, 0)]),
        ([(1, 0.9, *A), (0, 0.8, *SHIFTED)], [(0, *A, True)], []),
        ([(1, 0.9, *A)], [(2, *A)], []),  # a class that is not scored
    ],
)
def test_each_kind(found, truth, expected):
    assert doubts([detections(*found)], [objects(*truth)]) == expected


def test_the_members_of_a_crowd_need_no_labels():
    crowd = replace(objects((0, 0, 0, 100, 100, True)), crowd=np.array([True]))
    assert doubts([detections((0, 0.9, *A), (1, 0.5, *B))], [crowd]) == [
        ("missing label", 0.5, 0, None, 1)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_planted_faults_and_no_others_are_found(seed):
    rng = np.random.default_rng(seed)
    true = [[(rng.integers(2), *A), (rng.integers(2), *B)] for _ in range(30)]
    found = [detections(*((n, rng.uniform(0.5, 1), *box) for n, *box in rows)) for rows in true]
    missing, swapped, moved, added = rng.choice(30, 4, replace=False)
    del true[missing][0]
    true[swapped][0] = 1 - true[swapped][0][0], *A
    true[moved][0] = true[moved][0][0], *SHIFTED
    true[added].append((0, 50, 50, 60, 60))
    suspects = doubts(found, [objects(*rows) for rows in true])
    assert sorted((kind, image, label) for kind, _, image, label, _ in suspects) == [
        ("missing label", missing, None),
        ("nothing there", added, 2),
        ("wrong box", moved, 0),
        ("wrong class", swapped, 0),
    ]
    assert suspects == sorted(suspects, key=lambda each: -each[1])
