"""The data of models and runs in format 1, which kept only 16 of its images' fingerprints."""

from pathlib import Path

from yolo_lightning.data.hold_out import format1_hold_out, with_validation
from yolo_lightning.data.identity import changed_data
from yolo_lightning.data.samples import DataSet, Request
from yolo_lightning.data.source import DataSource
from yolo_lightning.errors import UserError
from yolo_lightning.inference.detector import Detector
from yolo_lightning.models.checkpoint import read_checkpoint, read_header
from yolo_lightning.system.components import Config, build
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.workflows.scored_split import ScoredSplit

KEPT = 16  # the lowest fingerprints of the training images
SAME_SCORE = 0.02  # of mAP: half precision and another device can move it a little


def split_as_it_was(data: DataSet, fraction: float, seed: int) -> DataSet:
    if "val" in data.splits or "train" not in data.splits or not fraction:
        return data
    return with_validation(data, format1_hold_out(data.splits["train"], fraction, seed))


def lowest_fingerprints(data: DataSet) -> frozenset[str]:
    every = {sample.fingerprint for sample in data.splits.get("train", ())}
    return frozenset(sorted(every)[:KEPT])


def data_of_model(
    source: DataSource, request: Request, kept: frozenset[str], model: Path
) -> tuple[DataSet, frozenset[str]]:
    """The data as the model's run split it, and the fingerprints of its training images."""
    data = source.load_as_given(request)
    if kept.isdisjoint(sample.fingerprint for sample in data.splits.get("train", ())):
        return (data if request.split == "auto" else source.load(request)), kept
    typed = split_as_it_was(data, source.val_fraction, source.split_seed)
    folder = RunFolder(model.parent.parent)
    if model.parent == folder.best.parent and folder.config.exists():
        settings = folder.read_config()["data"]
        then = split_as_it_was(data, settings["val_fraction"], settings["split_seed"])
    elif "val" in data.splits or lowest_fingerprints(typed) == kept:
        then = typed
    elif request.split == "auto":
        raise UserError(
            f"{model} has trained on this data, and its format does not say on which images. "
            "Give the run's data.val_fraction and data.split_seed, or score its run folder."
        )
    else:
        then = data  # any of them may have been trained on
    learnt = frozenset(sample.fingerprint for sample in then.splits["train"])
    return (then if request.split == "auto" else typed), learnt


def require_same_data(data: DataSet, config: Config, folder: RunFolder) -> None:
    """Other labels show in what the run's best weights score on them."""
    architecture, provenance = read_header(read_checkpoint(folder.last), folder.last)
    if architecture.classes != data.classes:
        raise changed_data("its classes are different")
    if provenance.training_images() != lowest_fingerprints(data):
        raise changed_data("its training images are different")
    then = read_checkpoint(folder.best).get("val") if folder.best.exists() else None
    if then and config["trainer"].get("limit_val_batches") is None:
        if then["images"] != len(data.splits.get("val", ())):
            raise changed_data("its validation images are different")
        if (
            "map" in then
            and abs(_validation_map(data, config, folder.best) - then["map"]) > SAME_SCORE
        ):
            raise changed_data("its validation labels are different")


def _validation_map(data: DataSet, config: Config, path: Path) -> float:
    metric, split = build(config, "metric"), ScoredSplit(data, "val")
    detector = Detector.load(path, min_score=metric.min_score, nms_iou=metric.nms_iou, device="cpu")
    return split.score(split.detect(detector), metric)["map"]
