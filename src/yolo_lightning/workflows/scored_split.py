"""One split of a data set, and the score of any detections on it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from yolo_lightning.boxes import Detections
from yolo_lightning.data.records import clean_name
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.errors import UserError
from yolo_lightning.inference.detector import Detector
from yolo_lightning.metrics import coco
from yolo_lightning.metrics.matching import Matches, match
from yolo_lightning.metrics.scoring import Score, Scoring, ap_by_name
from yolo_lightning.system.progress import progress


class ScoredSplit:
    """Detections passed to it have been through `adopt`."""

    def __init__(self, data: DataSet, split: str, classes: Sequence[str] | None = None) -> None:
        self.data, self.split = data, split
        self.samples: list[Sample] = (
            [sample for samples in data.splits.values() for sample in samples]
            if split == "all"
            else data.splits[split]
        )
        wanted = [clean_name(name) for name in classes] if classes else data.classes
        chosen = labels_by_name(wanted, data.classes)
        for name in np.array(wanted)[chosen < 0]:
            raise UserError(f"classes: the data has no '{name}', only {', '.join(data.classes)}.")
        self.labels = np.unique(chosen)
        self.classes = [data.classes[label] for label in self.labels]
        self.objects = [
            each.objects[np.isin(each.objects.labels, self.labels)] if classes else each.objects
            for each in self.samples
        ]
        if all(each.difficult.all() for each in self.objects):
            raise UserError(f"The {split} split has no objects to find ({data.description}).")
        self.notes: list[str] = []

    def count_among(self, fingerprints: Collection[str]) -> int:
        return sum(sample.fingerprint in fingerprints for sample in self.samples)

    def detect(self, detector: Detector) -> list[Detections]:
        self._translation(detector.classes, "the model")  # fails before the work, if it will
        mapping = detector.runtime.architecture.pixel_mapping
        found = detector.each(self.samples, lambda sample: sample.with_mapping(mapping).read())
        return self.adopt(list(progress(found, "Detecting", len(self.samples))), "the model")

    def adopt(self, detections: list[Detections], source: str) -> list[Detections]:
        """The detections of the scored classes, with the data's labels for them."""
        translation = self._translation(detections[0].classes, source)
        renamed = (
            replace(found, labels=translation[found.labels], classes=self.data.classes)
            for found in detections
        )
        return [found[found.labels >= 0] for found in renamed]

    def matches(self, detections: list[Detections], min_iou: float) -> Matches:
        return match(detections, self.objects, len(self.data.classes), min_iou)

    def coco_figures(self, detections: list[Detections]) -> np.ndarray:
        # COCO's tools break ties between images by their ids.
        ids = [sample.id if isinstance(sample.id, int) else 0 for sample in self.samples]
        order = np.argsort(ids, kind="stable")
        ordered = [detections[n] for n in order], [self.objects[n] for n in order]
        return coco.coco_figures(*ordered, len(self.data.classes))

    def score(
        self, detections: list[Detections], scoring: Scoring, by_coco: np.ndarray | None = None
    ) -> dict[str, Any]:
        """`by_coco` is `coco_figures(detections)`, to report under any protocol."""
        if scoring.protocol == "coco":
            by_coco = self.coco_figures(detections) if by_coco is None else by_coco
            ap = by_coco[:, 0]
        else:
            ap = self.matches(detections, scoring.iou).ap(scoring.protocol)
        score = Score(
            map=np.nanmean(ap),
            protocol=scoring.protocol,
            iou=scoring.iou,
            split=self.split,
            images=len(self.samples),
            ap=ap_by_name(self.classes, ap[self.labels]),
        )
        return score.model_dump() | ({} if by_coco is None else {"coco": coco.summary(by_coco)})

    def _translation(self, theirs: Sequence[str], source: str) -> np.ndarray:
        translation = labels_by_name(theirs, self.data.classes)
        if theirs and not np.isin(translation, self.labels).any():
            raise UserError(
                f"The classes of {source} ({_some(theirs)}) and the scored classes of the data "
                f"({_some(self.classes)}) have no name in common. Check data and data.root."
            )
        if foreign := [name for name, label in zip(theirs, translation, strict=True) if label < 0]:
            self.notes.append(f"classes of {source} that the data lacks, ignored: {_some(foreign)}")
        if unknown := [self.data.classes[n] for n in np.setdiff1d(self.labels, translation)]:
            self.notes.append(
                f"classes that {source} lacks score 0, unless classes= leaves them out: "
                + _some(unknown)
            )
        return np.where(np.isin(translation, self.labels), translation, -1)


def labels_by_name(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each name's index in `classes`, or -1. Letter case counts only where it tells two apart."""
    counts = Counter(name.casefold() for name in classes)
    loose = {name.casefold(): n for n, name in enumerate(classes) if counts[name.casefold()] == 1}
    exact = {name: n for n, name in enumerate(classes)}
    return np.array([exact.get(name, loose.get(name.casefold(), -1)) for name in names], np.int64)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
