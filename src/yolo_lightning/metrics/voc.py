"""PASCAL VOC's average precision, by the devkit's rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from yolo_lightning.boxes import Detections, Objects, iou
from yolo_lightning.metrics.ranking import Ranking, all_point_ap, eleven_point_ap

HIT, FALSE, IGNORED = 1, 0, -1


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
    # Pair every detection with each object of its image and class.
    groups = truth.images * num_classes + truth.labels
    by_group = np.argsort(groups, kind="stable")
    wanted = found.images * num_classes + found.labels
    first = np.searchsorted(groups[by_group], wanted, side="left")
    counts = np.searchsorted(groups[by_group], wanted, side="right") - first
    detection = np.repeat(np.arange(len(wanted)), counts)
    target = by_group[np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)]

    pairs = torch.from_numpy(found.boxes[detection]), torch.from_numpy(truth.boxes[target])
    overlap = iou(*pairs).numpy()
    close = np.flatnonzero(overlap >= min_iou)
    claims = close[_best_of_each(detection[close], overlap[close])]
    detection, target = detection[claims], target[claims]

    outcomes = np.full(len(wanted), FALSE)
    outcomes[detection[_best_of_each(target, scores[detection])]] = HIT
    outcomes[detection[difficult[target]]] = IGNORED
    return outcomes


def _best_of_each(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The position of the largest value in each group; of equal ones, the first."""
    order = np.lexsort((-values, groups))
    return order[np.unique(groups[order], return_index=True)[1]]
