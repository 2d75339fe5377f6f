"""The `metric` settings, and a score with the names it needs to be understood."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from yolo_lightning.metrics.protocol_names import describe_protocol

Fraction = Annotated[float, Field(ge=0, le=1)]


class Scoring(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    protocol: Literal["voc07", "voc12", "coco"] = "voc07"
    iou: Annotated[float, Field(gt=0, le=1)] = 0.5
    min_score: Fraction = 0.001
    nms_iou: Fraction | Literal["auto"] | None = 0.5  # auto: training chooses it on validation data

    def overlap(self, chosen: float) -> float | None:
        """`nms_iou`, with `chosen` in the place of `auto`."""
        return chosen if self.nms_iou == "auto" else self.nms_iou

    def describe(self) -> str:
        return describe_protocol(self.protocol, self.iou)


class Score(BaseModel):
    map: float
    protocol: str
    iou: float
    split: str
    images: int
    ap: dict[str, float | None]  # None for a class without objects in the split


def ap_by_name(classes: Sequence[str], ap: Tensor | np.ndarray) -> dict[str, float | None]:
    values = ap.reshape(-1).tolist()  # torchmetrics squeezes a single class to a scalar
    return {
        name: None if math.isnan(each) else each for name, each in zip(classes, values, strict=True)
    }
