"""Matching detections with objects by the rules of PASCAL VOC's devkit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.overlaps import (
    PAIRS_AT_ONCE,
    Pairs,
    best_of_each,
    close_among,
    close_pairs,
)
from yolo_lightning.metrics.ranking import Ranking, all_point_ap, eleven_point_ap

HIT, FALSE, IGNORED = 1, 0, -1
AVERAGES = {"voc07": eleven_point_ap, "voc12": all_point_ap}
CROWDED = 32  # objects of one class in an image, from which most pairs are far apart
IMAGES_AT_ONCE = 64  # bounds the working copies of the boxes


class Matches(NamedTuple):
    # A row is a detection: image, class, outcome, and the bits of its float64 score. As integers
    # they survive a module's casts to half precision, and devices without float64.
    rows: np.ndarray
    positives: np.ndarray  # (C,) the objects to find

    @property
    def outcomes(self) -> np.ndarray:
        """HIT, FALSE or IGNORED for every detection, in the order given."""
        return self.rows[:, 2]

    def rankings(self) -> list[Ranking]:
        images, labels, outcomes, bits = self.rows[self.outcomes != IGNORED].T
        scores = np.ascontiguousarray(bits).view(np.float64)
        order = np.lexsort((images, -scores, labels))
        by_class = np.split(order, np.searchsorted(labels[order], range(1, len(self.positives))))
        return [
            Ranking(scores[ranked], np.cumsum(outcomes[ranked]), positives)
            for ranked, positives in zip(by_class, self.positives.tolist(), strict=True)
        ]

    def ap(self, protocol: str) -> np.ndarray:
        """(C,), with NaN for a class without objects."""
        average = AVERAGES[protocol]
        return np.array([average(each) if each.positives else np.nan for each in self.rankings()])


def match(
    detections: Sequence[Detections],
    objects: Sequence[Objects],
    num_classes: int,
    min_iou: float,
    image_ids: Sequence[int] | None = None,
) -> Matches:
    """Equal scores rank by `image_ids`, or else by the images' order."""
    if len(detections) != len(objects):
        raise ValueError("detections and objects must list the same images")
    ids = np.arange(len(objects)) if image_ids is None else np.asarray(image_ids)
    rows, positives = [np.empty((0, 4), np.int64)], np.zeros(num_classes, np.int64)
    for start in range(0, len(objects), IMAGES_AT_ONCE):
        part = slice(start, start + IMAGES_AT_ONCE)
        found, truth = _Table.of(detections[part]), _Table.of(objects[part])
        scores = np.concatenate([each.scores for each in detections[part]], dtype=np.float64)
        difficult = np.concatenate([each.difficult for each in objects[part]]).astype(bool)
        outcomes = _outcomes(found, scores, truth, difficult, num_classes, min_iou)
        columns = ids[part][found.images], found.labels, outcomes, scores.view(np.int64)
        rows.append(np.column_stack(columns))
        positives += np.bincount(truth.labels[~difficult], minlength=num_classes)
    return Matches(np.concatenate(rows), positives)


class _Table(NamedTuple):
    """The boxes of many images in one piece."""

    images: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray

    @classmethod
    def of(cls, images: Sequence[Detections] | Sequence[Objects]) -> "_Table":
        return cls(
            np.repeat(np.arange(len(images)), [len(each) for each in images]),
            np.concatenate([each.labels for each in images]).astype(np.int64),
            np.concatenate([each.boxes for each in images], dtype=np.float64),
        )


def _outcomes(
    found: _Table,
    scores: np.ndarray,
    truth: _Table,
    difficult: np.ndarray,
    num_classes: int,
    min_iou: float,
) -> np.ndarray:
    """HIT, FALSE or IGNORED for each detection.

    A detection claims its best-overlapping object even if that one is taken. So claims do not
    depend on each other, and the devkit's loop comes down to: an object's best claim is the hit.
    """
    claims = [np.empty((2, 0), np.int64)]
    for pairs in _close_pairs(found, truth, num_classes, min_iou):
        best = best_of_each(pairs.first, pairs.iou)
        claims.append(np.stack([pairs.first[best], pairs.second[best]]))
    detection, target = np.hstack(claims)

    outcomes = np.full(len(scores), FALSE)
    outcomes[detection[best_of_each(target, scores[detection])]] = HIT
    outcomes[detection[difficult[target]]] = IGNORED
    return outcomes


def _close_pairs(found: _Table, truth: _Table, num_classes: int, min_iou: float) -> Iterator[Pairs]:
    """Each detection with the objects of its image and class that it overlaps enough, in parts."""
    groups = truth.images * num_classes + truth.labels
    by_group = np.argsort(groups, kind="stable")
    wanted = found.images * num_classes + found.labels
    first = np.searchsorted(groups[by_group], wanted, side="left")
    counts = np.searchsorted(groups[by_group], wanted, side="right") - first

    # Most groups have a few objects, and many such groups are paired at once.
    few, step = np.flatnonzero((counts > 0) & (counts < CROWDED)), PAIRS_AT_ONCE // CROWDED
    for start in range(0, len(few), step):
        part = few[start : start + step]
        sizes = counts[part]
        places = np.arange(sizes.sum()) + np.repeat(first[part] - sizes.cumsum() + sizes, sizes)
        detection = np.repeat(part, sizes)
        yield close_among(found.boxes, truth.boxes, detection, by_group[places], min_iou)

    many = np.flatnonzero(counts >= CROWDED)
    many = many[np.argsort(wanted[many], kind="stable")]
    for part in np.split(many, np.unique(wanted[many], return_index=True)[1])[1:]:
        targets = by_group[first[part[0]] :][: counts[part[0]]]
        for pairs in close_pairs(found.boxes[part], truth.boxes[targets], min_iou):
            yield Pairs(part[pairs.first], targets[pairs.second], pairs.iou)
