"""A subclass of `YoloModule` can change any step."""

from typing import Any

from yolo_lightning import YoloModule
from yolo_lightning.data.batch import Batch


class CountingModule(YoloModule):
    """Also logs how far the number of confident detections is from the number of objects."""

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        outputs = super().validation_step(batch, batch_idx)
        for found, objects in zip(outputs["detections"], batch.objects, strict=True):
            error = abs((found.scores > 0.3).sum() - len(objects))
            self.log("val/count_error", float(error), batch_size=1)
        return outputs
