"""What a model's file says about its training, so that it is scored and used rightly."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

Precision = Literal["fp32", "bf16", "fp16"]

NMS_IOU = 0.5  # the paper's
_DIGITS = 16  # of a `Sample.fingerprint`


class Provenance(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # The fingerprints of its training images, joined: a million strings would load slowly.
    trained_on: str = ""
    complete: bool = True  # format 1 kept only the 16 lowest
    precision: Precision | None = None  # in which it was scored
    min_score: float | None = None  # the threshold with the best F1 on validation data
    nms_iou: float = NMS_IOU  # with which it was scored, and that threshold chosen
    # The typical training image's `mean_side` in pixels, the largest one's, and the typical
    # object's as a share of its image's. They tell when to look at an image in tiles.
    typical_image: float | None = None
    largest_image: float | None = None
    typical_object: float | None = None

    def training_images(self) -> frozenset[str]:
        text = self.trained_on
        return frozenset(text[start : start + _DIGITS] for start in range(0, len(text), _DIGITS))

    def also_trained_on(self, fingerprints: Iterable[str]) -> "Provenance":
        """The provenance of a model that goes on to learn these images."""
        every = self.training_images().union(fingerprints)
        return Provenance(trained_on="".join(sorted(every)))

    def default_precision(self) -> Precision | None:
        """A model that was scored in fp32 runs in fp32. None is the fastest at hand."""
        return "fp32" if self.precision == "fp32" else None
