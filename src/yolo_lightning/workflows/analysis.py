"""What lies behind a score: the table of classes, curves, confusions and types of error.

All of it uses VOC's matching at `metric.iou`, whatever the protocol.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from yolo_lightning.boxes import Detections
from yolo_lightning.metrics.error_types import FEW, TYPES, ErrorRow, error_shares, similarity
from yolo_lightning.metrics.operating_point import (
    BACKGROUND,
    UNMATCHED,
    at_threshold,
    confusions,
)
from yolo_lightning.metrics.scoring import Scoring
from yolo_lightning.reporting import evaluation_plots as plots
from yolo_lightning.reporting.fonts import class_labels
from yolo_lightning.system.files import write_csv
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.workflows.scored_split import ScoredSplit


class Analysis:
    """Each method writes its table and its figure."""

    def __init__(
        self, split: ScoredSplit, found: list[Detections], scoring: Scoring, folder: RunFolder
    ) -> None:
        self.split, self.found, self.iou, self.folder = split, found, scoring.iou, folder
        self.matches = split.matches(found, scoring.iou)
        rankings, labels = self.matches.rankings(), class_labels(split.data.classes)
        self.rankings = [rankings[label] for label in split.labels]
        self.labels = [labels[label] for label in split.labels]  # the classes, in pictures

    def by_class(
        self, ap: dict[str, float | None], coco: Sequence[dict[str, float | None]], min_score: float
    ) -> dict[str, dict[str, Any]]:
        table = {}
        for name, ranking, figures in zip(self.split.classes, self.rankings, coco, strict=True):
            point = at_threshold([ranking], min_score)
            table[name] = {
                "objects": ranking.positives,
                "precision": point.precision if (ranking.scores > min_score).any() else None,
                "recall": point.recall if ranking.positives else None,
                "coco_ap50": figures["ap50"],
                "coco_ap": figures["ap"],
            }
        columns = table[self.split.classes[0]]
        rows = [(name, ap[name], *row.values()) for name, row in table.items()]
        write_csv(self.folder.path / "ap.csv", [("class", "ap", *columns), *rows])
        plots.precision_recall(self.folder.plots, self.labels, self.rankings, self.iou)
        plots.score_curves(self.folder.plots, self.labels, self.rankings, min_score)
        return table

    def confusions(self, min_score: float) -> list[np.ndarray]:
        """Each image's pairs of true and detected class."""
        split = self.split
        pairs = [
            confusions(found[found.scores.astype(float) > min_score], true, self.iou, each.objects)
            for found, true, each in zip(self.found, split.objects, split.samples, strict=True)
        ]
        matrix = np.zeros((len(split.data.classes) + 2,) * 2, int)
        np.add.at(matrix, tuple(np.concatenate(pairs).T), 1)
        matrix = matrix[np.ix_([*split.labels, UNMATCHED, BACKGROUND], [*split.labels, UNMATCHED])]
        plots.confusion_matrix(self.folder.plots, self.labels, matrix, min_score)
        header = "true \\ detected", *split.classes, plots.MISSED
        rows = zip([*split.classes, *plots.NO_MATCH], matrix.tolist(), strict=True)
        write_csv(self.folder.path / "confusion.csv", [header, *((n, *row) for n, row in rows)])
        return pairs

    def errors(
        self, similar: Sequence[Sequence[str]], published: dict[str, list[float]]
    ) -> dict[str, Any]:
        """The paper's mean over the classes, and the shares among all their detections together."""
        split = self.split
        # With all objects: a box on a class that is not scored is still not background.
        objects = [sample.objects for sample in split.samples]
        alike = similarity(split.data.classes, similar)
        shares = error_shares(self.found, objects, self.matches.outcomes, alike)[split.labels]
        counted = np.array([min(each.positives, len(each.scores)) for each in self.rankings])
        if not len(shown := np.flatnonzero(counted)):
            return {"errors": None, "errors_pooled": None}
        few = counted < FEW
        if few[shown].any() and len(shown) > 1:
            split.notes.append(
                f"{few[shown].sum()} of the {len(shown)} classes in the mean of error types have "
                f"fewer than {FEW} objects or detections, and weigh as much as the others"
            )
        mean = ErrorRow("(mean)", shares[shown].mean(axis=0))
        pooled = ErrorRow("(pooled)", np.average(shares[shown], axis=0, weights=counted[shown]))
        others = [ErrorRow(name, np.array(row) / 100) for name, row in published.items()]
        classes = [
            ErrorRow(split.classes[n], shares[n], self.rankings[n].positives, few[n]) for n in shown
        ]
        table = [mean, pooled, *others, *classes]
        rows = [(row.name, *row.shares.tolist(), row.objects) for row in table]
        write_csv(self.folder.path / "errors.csv", [("class", *TYPES, "objects"), *rows])
        labels = "mean of the classes", "all classes pooled", *class_labels([*published])
        plots.error_types(self.folder.plots, [*labels, *(self.labels[n] for n in shown)], table)
        return {
            key: dict(zip(TYPES, row.shares.tolist(), strict=True))
            for key, row in (("errors", mean), ("errors_pooled", pooled))
        }
