"""Whether an int8 export still detects. Its outputs differ too much to be compared one by one."""

from pathlib import Path
from typing import Any

import numpy as np

from yolo_lightning.boxes import Detections
from yolo_lightning.errors import UserError
from yolo_lightning.inference.detector import Detector
from yolo_lightning.metrics.scoring import Scoring
from yolo_lightning.workflows.scored_split import ScoredSplit, labels_by_name

# Not the user's protocol: with 11 points, one lucky box is worth 0.09.
CHECKED_BY = Scoring(protocol="voc12", iou=0.5)
USELESS = 0.05  # mAP, under which a loss is chance
MUST_KEEP = 0.5  # of the source's mAP


class Int8Check:
    """Both models run as `Detector.load` gives them by default, which is what users get."""

    def __init__(
        self, source: Detector, path: Path, split: ScoredSplit, scoring: Scoring, images: np.ndarray
    ) -> None:
        """Scores the source, unless it is a constant."""
        self.split, self.scoring, self.images = split, scoring, images
        self.labels = [n for n in labels_by_name(source.classes, split.data.classes) if n >= 0]
        advice = "so an int8 export cannot be checked. Train it further."
        if self._is_constant(source):
            raise UserError(f"{path} gives the same boxes for every image, {advice}")
        found = split.detect(source)
        self.source_map = self._map(found)
        self.before = {
            "source_map": split.score(found, scoring)["map"],
            "source_precision": source.runtime.precision,
        }

    def compare(self, exported: Detector) -> dict[str, Any]:
        """The scores before and after, unless the export is of no use."""
        advice = "It was not kept. Try more calibration_images, another format, or precision=fp32."
        if self._is_constant(exported):
            raise UserError(f"The int8 export gives the same boxes for every image. {advice}")
        found = self.split.detect(exported)
        kept = self._map(found)
        if self.source_map >= USELESS and not kept >= MUST_KEEP * self.source_map:
            raise UserError(
                f"The int8 export falls from {self.source_map:.3f} to {self._say(kept)}. {advice}"
            )
        return self.before | self.split.score(found, self.scoring)

    def _is_constant(self, detector: Detector) -> bool:
        """Where objects are mostly large and central, a constant can have a fair mAP."""
        alike = all(np.ptp(each, axis=0).max() < 1e-5 for each in detector.runtime(self.images))
        return alike and bool(np.ptp(self.images, axis=0).any())

    def _map(self, found: list[Detections]) -> float:
        """Over the classes that the model knows."""
        ap = self.split.matches(found, CHECKED_BY.iou).ap(CHECKED_BY.protocol)[self.labels]
        return 0.0 if np.isnan(ap).all() else float(np.nanmean(ap))

    def _say(self, score: float) -> str:
        return f"mAP {score:.3f} on {self.split.split}; {CHECKED_BY.describe()}"
