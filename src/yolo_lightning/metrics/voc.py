"""PASCAL VOC's average precision, by the devkit's rules."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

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
CROWDED = 32  # objects of one class in an image, from which most pairs are far apart


class VocMeanAveragePrecision(Metric):
    """`voc07` averages precision at 11 recall levels; `voc12` takes the area under the envelope.

    `compute` gives `map`, and `ap` for each class. A class without objects has an AP of NaN and
    is left out of the mean.
    """

    higher_is_better = True
    is_differentiable = False
    full_state_update = False

    rows: list[Tensor]
    positives: Tensor
    images: Tensor

    def __init__(self, num_classes: int, protocol: str = "voc07", min_iou: float = 0.5) -> None:
        super().__init__()
        self.average = {"voc07": eleven_point_ap, "voc12": all_point_ap}[protocol]
        self.num_classes = num_classes
        self.min_iou = min_iou
        # A row is a detection: image, class, outcome, and the bits of its float64 score. As
        # integers they survive a module's casts to half precision, and devices without float64.
        self.add_state("rows", [], dist_reduce_fx="cat")
        self.add_state("positives", torch.zeros(num_classes, dtype=torch.int64), "sum")
        self.add_state("images", torch.tensor(0), "sum")

    def update(
        self,
        detections: Sequence[Detections],
        objects: Sequence[Objects],
        image_ids: Sequence[int] | None = None,
    ) -> None:
        """Add some images. Equal scores rank by `image_ids` (default: order of arrival)."""
        if len(detections) != len(objects):
            raise ValueError("detections and objects must list the same images")
        if image_ids is None:
            image_ids = range(int(self.images), int(self.images) + len(objects))
        rows = np.empty((0, 4), np.int64)  # every process needs a tensor of this shape to gather
        if objects:
            found, truth = _Table.of(detections), _Table.of(objects)
            scores = np.concatenate([each.scores for each in detections], dtype=np.float64)
            difficult = np.concatenate([each.difficult for each in objects]).astype(bool)
            outcomes = _match(found, scores, truth, difficult, self.num_classes, self.min_iou)
            ids = np.asarray(image_ids)[found.images]
            rows = np.column_stack([ids, found.labels, outcomes, scores.view(np.int64)])
            counts = np.bincount(truth.labels[~difficult], minlength=self.num_classes)
            self.positives += torch.from_numpy(counts).to(self.device)
        self.rows.append(torch.from_numpy(rows).to(self.device))
        self.images += len(objects)

    def outcomes(self) -> np.ndarray:
        """HIT, FALSE or IGNORED for every detection so far, in the order given."""
        return dim_zero_cat(self.rows)[:, 2].cpu().numpy()

    def rankings(self) -> list[Ranking]:
        rows = dim_zero_cat(self.rows).cpu().numpy()
        images, labels, outcomes, bits = rows[rows[:, 2] != IGNORED].T
        scores = np.ascontiguousarray(bits).view(np.float64)
        order = np.lexsort((images, -scores, labels))
        by_class = np.split(order, np.searchsorted(labels[order], range(1, self.num_classes)))
        return [
            Ranking(scores[ranked], np.cumsum(outcomes[ranked]), positives)
            for ranked, positives in zip(by_class, self.positives.tolist(), strict=True)
        ]

    def compute(self) -> dict[str, Tensor]:
        ap = [self.average(each) if each.positives else np.nan for each in self.rankings()]
        per_class = torch.tensor(ap, dtype=torch.float64)
        return {"map": per_class.nanmean(), "ap": per_class, "images": self.images.clone()}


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


def _match(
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
