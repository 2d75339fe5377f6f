"""What `evaluate` gives a person to look through: the worst images, and the labels to check."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from yolo_lightning.boxes import Detections
from yolo_lightning.errors import UserError
from yolo_lightning.metrics.suspect_labels import KINDS, Suspect, suspect_labels
from yolo_lightning.reporting.drawing import save_image
from yolo_lightning.reporting.evaluation_page import Picture
from yolo_lightning.reporting.mistakes import draw_against_truth, draw_suspect
from yolo_lightning.system.files import write_csv
from yolo_lightning.system.names import percent_encoded, shortened
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.workflows.scored_split import ScoredSplit

_CORNERS = "xmin", "ymin", "xmax", "ymax"
_HEADER = (
    *("rank", "image", "kind", "suspicion", "label", *(f"label_{each}" for each in _CORNERS)),
    *("detected", *(f"detected_{each}" for each in _CORNERS), "score"),
)


class Review:
    def __init__(
        self,
        split: ScoredSplit,
        found: list[Detections],
        min_score: float,
        min_iou: float,
        folder: RunFolder,
    ) -> None:
        self.split, self.found, self.folder = split, found, folder
        self.min_score, self.min_iou = min_score, min_iou
        self.objects = [sample.objects for sample in split.samples]
        self.suspects = suspect_labels(found, self.objects, split.labels, min_score, min_iou)

    def list_suspects(self) -> dict[str, int]:
        """Writes them all, and counts each kind."""
        rows = (self._row(rank, each) for rank, each in enumerate(self.suspects, start=1))
        write_csv(self.folder.path / "suspect_labels.csv", [_HEADER, *rows])
        return dict.fromkeys(KINDS, 0) | Counter(each.kind for each in self.suspects)

    def draw_suspects(self, count: int) -> list[Picture]:
        pictures = []
        for rank, each in enumerate(self.suspects[:count], start=1):
            row = dict(zip(_HEADER, self._row(rank, each), strict=True))
            parts = [each.kind]
            if each.label is not None:
                parts.append(f"labelled {row['label']}")
            if each.detection is not None:
                parts.append(f"detected {row['detected']} {row['score']:.2f}")
            found, true = self.found[each.image], self.objects[each.image]
            draw = partial(draw_suspect, suspect=each, found=found, true=true)
            pictures += self._picture("suspect_labels", rank, each.image, draw, " · ".join(parts))
        return pictures

    def draw_worst(self, confusions: list[np.ndarray], count: int) -> list[Picture]:
        mistakes = np.array([(pairs[:, 0] != pairs[:, 1]).sum() for pairs in confusions])
        worst, pictures = np.argsort(-mistakes, kind="stable")[:count], []
        for rank, index in enumerate(worst[mistakes[worst] > 0], start=1):
            found, true = self.found[index], self.split.objects[index]
            sure = found[found.scores.astype(float) > self.min_score]
            draw = partial(draw_against_truth, found=sure, true=true, min_iou=self.min_iou)
            caption = f"{mistakes[index]:,} mistake" + "s" * int(mistakes[index] > 1)
            pictures += self._picture("worst", rank, index, draw, caption)
        return pictures

    def _row(self, rank: int, suspect: Suspect) -> list[Any]:
        found, true = self.found[suspect.image], self.objects[suspect.image]
        image = self.split.samples[suspect.image].origin
        row: list[Any] = [rank, image, suspect.kind, round(suspect.suspicion, 4)]
        for things, n in (true, suspect.label), (found, suspect.detection):
            if n is None:
                row += [None] * 5
            else:
                row += [found.classes[things.labels[n]], *things.boxes[n].astype(float).round(1)]
        chosen = suspect.detection
        return [*row, None if chosen is None else round(float(found.scores[chosen]), 4)]

    def _picture(
        self,
        kind: str,
        rank: int,
        index: int,
        draw: Callable[[np.ndarray], np.ndarray],
        caption: str,
    ) -> list[Picture]:
        """None if the image is absent or damaged: result files are scored without it."""
        sample = self.split.samples[index]
        if not sample.digest:
            return []
        try:
            image = sample.read()
        except UserError as error:
            self.split.notes.append(f"no picture of {error}")
            return []
        name = shortened(percent_encoded(sample.name.replace("/", "_")[-100:]), 200)
        save_image(path := self.folder.plots / kind / f"{rank:02}_{name}.jpg", draw(image))
        return [Picture(path, sample.name, caption)]
