"""What `evaluate` computes and writes."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
)

from yolo_lightning.boxes import Detections
from yolo_lightning.data.result_writing import write_results
from yolo_lightning.data.results import read_results
from yolo_lightning.data.source import DataSource
from yolo_lightning.data.statistics import describe
from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.grid import suppress
from yolo_lightning.inference.detector import MIN_SCORE, Detector
from yolo_lightning.metrics.error_types import TYPES, VOC_SIMILAR, error_shares, similarity
from yolo_lightning.metrics.operating_point import (
    UNMATCHED,
    OperatingPoint,
    at_threshold,
    best_f1,
    confusions,
)
from yolo_lightning.metrics.ranking import Ranking
from yolo_lightning.metrics.rescoring import rescore
from yolo_lightning.metrics.scoring import Scoring
from yolo_lightning.models.provenance import NMS_IOU, Precision
from yolo_lightning.reporting import evaluation_plots as plots
from yolo_lightning.reporting.drawing import draw_against_truth, save_image
from yolo_lightning.reporting.terminal import print_score, print_table
from yolo_lightning.system.components import Config, build
from yolo_lightning.system.files import write_csv, write_json
from yolo_lightning.system.names import percent_encoded, shortened
from yolo_lightning.system.run_folder import RunFolder, model_file
from yolo_lightning.system.run_outputs import record_outputs
from yolo_lightning.workflows.scored_split import ScoredSplit
from yolo_lightning.workflows.unseen import choose_split

Percentages = Annotated[list[NonNegativeFloat], Field(min_length=len(TYPES), max_length=len(TYPES))]
THRESHOLD_SOURCES = {
    "val": "the best on this validation split",
    "model": "which training chose on validation data",
    "default": "the default; split=val chooses one",
    "metric.min_score": "which is metric.min_score",
}


def evaluate(config: Config, folder: RunFolder) -> dict[str, Any]:
    parts = {group: build(config, group) for group in ("data", "metric")}
    with naming_settings():
        job = Evaluation(**config | parts)
    job.run(folder)
    results = folder.read_results()
    config["metric"]["nms_iou"] = results["nms_iou"]  # in place of auto
    return results


class Evaluation(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    data: DataSource
    metric: Scoring
    checkpoint: Path | None
    detections: Path | None
    split: Literal["auto", "train", "val", "test", "all"]
    classes: list[str] | None
    similar: list[list[str]] | None
    suppress: bool
    compare_errors: dict[str, Percentages] | None
    rescore: Path | None
    rescore_weight: NonNegativeFloat
    worst_images: NonNegativeInt
    device: str | None
    precision: Precision | None
    image_size: PositiveInt | None
    trust_code: bool

    @field_validator("classes", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int) else value

    def run(self, folder: RunFolder) -> None:
        detector = self._detector()
        model = self.checkpoint and model_file(self.checkpoint)
        chosen = choose_split(
            self.data, self.split, detector.runtime.provenance if detector else None, model
        )
        split = ScoredSplit(chosen.data, chosen.name, self.classes)
        split.notes += chosen.notes
        for name in {name for group in self.similar or () for name in group} - {
            *split.data.classes
        }:
            raise UserError(f"similar: the data has no class {name!r}.")
        print(*describe(split.data), sep="\n")
        other = self._read(self.rescore, split) if self.rescore else None
        found = split.detect(detector) if detector else self._read(self.detections, split)
        nms_iou = detector.nms_iou if detector else self.metric.overlap(NMS_IOU)
        if self.suppress:
            found = [suppress(each, nms_iou) for each in found]

        results = split.score(found, self.metric)
        results["nms_iou"] = nms_iou if detector or self.suppress else None
        results["image_size"] = detector.image_size if detector else None
        results["precision"] = detector.runtime.precision if detector else None
        results["trained_on"] = split.count_among(chosen.learnt) if detector else None
        record_outputs(folder.path, "evaluate")
        results |= self._explain(split, found, detector, folder, learnt=bool(results["trained_on"]))
        write_results(folder.path / "detections", split.split, split.samples, found, split.data)
        if other is not None:
            raised = [
                rescore(*pair, self.rescore_weight) for pair in zip(other, found, strict=True)
            ]
            before, after = (split.score(each, self.metric) for each in (other, raised))
            results["rescore"] = {
                **{"map_before": before["map"], "map_after": after["map"]},
                **{"ap_before": before["ap"], "ap_after": after["ap"]},
            }
            write_results(folder.path / "rescored", split.split, split.samples, raised, split.data)
        write_csv(folder.path / "ap.csv", [("class", "ap"), *results["ap"].items()])
        write_json(folder.results, results)
        _print(results, split.notes, folder)

    def _detector(self) -> Detector | None:
        if (self.checkpoint is None) == (self.detections is None):
            raise UserError("Give one of checkpoint=MODEL and detections=RESULTS.")
        if self.checkpoint is None:
            return None
        return Detector.load(
            self.checkpoint,
            min_score=self.metric.min_score,
            nms_iou=self.metric.nms_iou,
            device=self.device,
            precision=self.precision,
            image_size=self.image_size,
            trust_code=self.trust_code,
        )

    def _read(self, path: Path | None, split: ScoredSplit) -> list[Detections]:
        assert path is not None
        detections, notes = read_results(path, split.samples, split.data)
        split.notes += notes
        return split.adopt(detections, str(path))

    def _threshold(
        self, split: str, rankings: list[Ranking], detector: Detector | None
    ) -> tuple[OperatingPoint, str]:
        """Tuned on any split but val, a threshold would flatter the model."""
        if split == "val" and any(len(each.scores) for each in rankings):
            return best_f1(rankings), "val"
        stored = detector.runtime.provenance.min_score if detector else None
        min_score, source = (MIN_SCORE, "default") if stored is None else (stored, "model")
        if detector and detector.min_score > min_score:  # nothing weaker was kept
            min_score, source = detector.min_score, "metric.min_score"
        return at_threshold(rankings, min_score), source

    def _explain(
        self,
        split: ScoredSplit,
        found: list[Detections],
        detector: Detector | None,
        folder: RunFolder,
        learnt: bool,
    ) -> dict[str, Any]:
        """Curves, confusions and error types: by VOC's matching at `metric.iou`, always."""
        metric, names, iou = split.voc_metric(found, self.metric), split.classes, self.metric.iou
        every = metric.rankings()
        rankings = [every[label] for label in split.labels]
        point, source = self._threshold("train" if learnt else split.split, rankings, detector)
        plots.precision_recall(folder.plots, names, rankings, iou)

        sure = [each[each.scores.astype(float) > point.min_score] for each in found]
        pairs = [confusions(*each, iou) for each in zip(sure, split.objects, strict=True)]
        matrix = np.zeros((len(split.data.classes) + 1,) * 2, int)
        np.add.at(matrix, tuple(np.concatenate(pairs).T), 1)
        matrix = matrix[np.ix_([*split.labels, UNMATCHED], [*split.labels, UNMATCHED])]
        plots.confusion_matrix(folder.plots, names, matrix, point.min_score)
        rows = zip([*names, "(background)"], matrix.tolist(), strict=True)
        header = "true \\ detected", *names, "(missed)"
        write_csv(folder.path / "confusion.csv", [header, *((name, *row) for name, row in rows)])
        self._draw_worst(
            split, sure, [int((a != b).sum()) for a, b in map(np.transpose, pairs)], folder
        )

        # With all objects: a box on a class that is not scored is still not background.
        objects = [sample.objects for sample in split.samples]
        similar = similarity(
            split.data.classes, VOC_SIMILAR if self.similar is None else self.similar
        )
        shares = error_shares(found, objects, metric.outcomes(), similar)[split.labels]
        by_class = [(n, row) for n, row in zip(names, shares, strict=True) if not np.isnan(row[0])]
        errors = None
        if by_class:
            others = [(n, np.array(row) / 100) for n, row in (self.compare_errors or {}).items()]
            table = [("(mean)", np.mean([row for _, row in by_class], axis=0)), *others, *by_class]
            errors = dict(zip(TYPES, table[0][1].tolist(), strict=True))
            plots.error_types(folder.plots, table)
            rows_of_shares = ((name, *row.tolist()) for name, row in table)
            write_csv(folder.path / "errors.csv", [("class", *TYPES), *rows_of_shares])
        return {"best_f1": point._asdict() | {"source": source}, "errors": errors}

    def _draw_worst(
        self, split: ScoredSplit, sure: list[Detections], mistakes: list[int], folder: RunFolder
    ) -> None:
        worst = np.argsort(-np.array(mistakes), kind="stable")[: self.worst_images]
        for rank, index in enumerate(worst, start=1):
            sample = split.samples[index]
            if mistakes[index] and sample.digest:  # without one, there is no image
                picture = draw_against_truth(
                    sample.read(), sure[index], split.objects[index], self.metric.iou
                )
                name = shortened(percent_encoded(sample.name.replace("/", "_")[-100:]), 200)
                save_image(folder.plots / "worst" / f"{rank:02}_{name}.jpg", picture)


def _print(results: dict[str, Any], notes: list[str], folder: RunFolder) -> None:
    print_score(results)
    point = results["best_f1"]
    print(
        f"F1 {point['f1']:.3f} (precision {point['precision']:.3f}, recall {point['recall']:.3f}) "
        f"at min_score={point['min_score']:.3g}, {THRESHOLD_SOURCES[point['source']]}"
    )
    if errors := results["errors"]:
        print_table(list(errors), [[f"{share:.1%}" for share in errors.values()]])
    if change := results.get("rescore"):
        print(f"Rescored: mAP {change['map_before']:.4f} before, {change['map_after']:.4f} after")
    for note in dict.fromkeys(notes):
        print(f"Note: {note}")
    print(f"Results: {folder.path}")
