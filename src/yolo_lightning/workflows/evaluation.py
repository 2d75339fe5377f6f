"""What `evaluate` computes and writes."""

from pathlib import Path
from typing import Annotated, Any, Literal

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
from yolo_lightning.inference.search import Tiles
from yolo_lightning.metrics.coco import summary
from yolo_lightning.metrics.error_types import TYPES, VOC_SIMILAR
from yolo_lightning.metrics.operating_point import OperatingPoint, at_threshold, best_f1
from yolo_lightning.metrics.ranking import Ranking
from yolo_lightning.metrics.rescoring import rescore
from yolo_lightning.metrics.scoring import Scoring
from yolo_lightning.models.provenance import NMS_IOU, Precision
from yolo_lightning.reporting.evaluation_page import render_evaluation
from yolo_lightning.reporting.fonts import font_for
from yolo_lightning.reporting.terminal import print_score, print_table
from yolo_lightning.system.components import Config, build
from yolo_lightning.system.files import write_json, write_text
from yolo_lightning.system.names import printable
from yolo_lightning.system.run_folder import RunFolder, model_file
from yolo_lightning.system.run_outputs import record_outputs
from yolo_lightning.workflows.analysis import Analysis
from yolo_lightning.workflows.review import Review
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
    suspect_labels: NonNegativeInt
    device: str | None
    precision: Precision | None
    image_size: PositiveInt | None
    tiles: Tiles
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

        by_coco = split.coco_figures(found)
        results = split.score(found, self.metric, by_coco)
        results["nms_iou"] = nms_iou if detector or self.suppress else None
        results["image_size"] = detector.image_size if detector else None
        results["precision"] = detector.runtime.precision if detector else None
        results["trained_on"] = split.count_among(chosen.learnt) if detector else None
        record_outputs(folder.path, "evaluate")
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
        coco = [summary(by_coco[[label]]) for label in split.labels]
        self._explain(split, found, detector, results, coco, folder)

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
            tiles=self.tiles,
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
        results: dict[str, Any],
        coco: list[dict[str, float | None]],
        folder: RunFolder,
    ) -> None:
        """Completes the results, and writes them with their tables, pictures and page."""
        analysis = Analysis(split, found, self.metric, folder)
        scored = "train" if results["trained_on"] else split.split
        point, source = self._threshold(scored, analysis.rankings, detector)
        review = Review(split, found, point.min_score, self.metric.iou, folder)
        results["best_f1"] = point._asdict() | {"source": source}
        results["by_class"] = analysis.by_class(results["ap"], coco, point.min_score)
        similar = VOC_SIMILAR if self.similar is None else self.similar
        results |= analysis.errors(similar, self.compare_errors or {})
        results["suspect_labels"] = review.list_suspects()
        write_json(folder.results, results)

        worst = review.draw_worst(analysis.confusions(point.min_score), self.worst_images)
        suspects = review.draw_suspects(self.suspect_labels)
        if spelled := [name for name in split.classes if not font_for(printable(name))]:
            split.notes.append(
                f"no installed font can show {printable(spelled[0])}, so pictures spell such names "
                "in Latin letters. The Noto fonts cover every common script"
            )
        notes = [*dict.fromkeys(split.notes)]
        page = render_evaluation(
            results,
            folder.plots,
            worst,
            suspects,
            title=f"Evaluation of {printable(str(self.checkpoint or self.detections))}",
            data=split.data.description,
            threshold=_threshold_text(results),
            suspect_counts=_suspects_text(results),
            labels=analysis.labels,
            notes=notes,
        )
        write_text(folder.path / "report.html", page)
        _print(results, notes, folder)


def _threshold_text(results: dict[str, Any]) -> str:
    point = results["best_f1"]
    return (
        f"F1 {point['f1']:.3f} (precision {point['precision']:.3f}, recall {point['recall']:.3f}) "
        f"at min_score={point['min_score']:.3g}, {THRESHOLD_SOURCES[point['source']]}"
    )


def _suspects_text(results: dict[str, Any]) -> str:
    counts = [f"{kind} {count:,}" for kind, count in results["suspect_labels"].items() if count]
    return f"Suspect labels, all in suspect_labels.csv: {', '.join(counts) or 'none'}."


def _print(results: dict[str, Any], notes: list[str], folder: RunFolder) -> None:
    print_score(results)
    print(_threshold_text(results))
    if results["errors"]:
        rows = {"mean of the classes": results["errors"], "pooled": results["errors_pooled"]}
        print_table(
            ["error types", *TYPES],
            [[name, *(f"{share:.1%}" for share in row.values())] for name, row in rows.items()],
        )
    if change := results.get("rescore"):
        print(f"Rescored: mAP {change['map_before']:.4f} before, {change['map_after']:.4f} after")
    print(_suspects_text(results))
    for note in notes:
        print(f"Note: {note}")
    print(f"Page: {folder.path / 'report.html'}\nResults: {folder.path}")
