"""PASCAL VOC's average precision, as a metric of torchmetrics."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.matching import AVERAGES, Matches, match
from yolo_lightning.metrics.ranking import Ranking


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
        if protocol not in AVERAGES:
            raise ValueError(f"protocol must be {' or '.join(AVERAGES)}, not {protocol!r}")
        self.protocol = protocol
        self.num_classes = num_classes
        self.min_iou = min_iou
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
        if image_ids is None:
            image_ids = range(int(self.images), int(self.images) + len(objects))
        rows, positives = match(detections, objects, self.num_classes, self.min_iou, image_ids)
        self.rows.append(torch.from_numpy(rows).to(self.device))
        self.positives += torch.from_numpy(positives).to(self.device)
        self.images += len(objects)

    def outcomes(self) -> np.ndarray:
        """HIT, FALSE or IGNORED for every detection so far, in the order given."""
        return self._matches().outcomes

    def rankings(self) -> list[Ranking]:
        return self._matches().rankings()

    def compute(self) -> dict[str, Tensor]:
        per_class = torch.tensor(self._matches().ap(self.protocol), dtype=torch.float64)
        return {"map": per_class.nanmean(), "ap": per_class, "images": self.images.clone()}

    def _matches(self) -> Matches:
        return Matches(dim_zero_cat(self.rows).cpu().numpy(), self.positives.cpu().numpy())
