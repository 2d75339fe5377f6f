"""Telling what a run wrote from the user's files, which may share its folder."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from yolo_lightning.errors import UserError
from yolo_lightning.system.files import write_json
from yolo_lightning.system.run_folder import RunFolder, flatten

RECORD = ".outputs.json"
MARKS = frozenset({RECORD, "config.yaml"})  # a folder with neither holds no run

# What each command writes, beside config.yaml and results.json.
_TRAINING = (
    "metrics.csv",
    "checkpoints",
    "wandb",
    "tensorboard",
    "lightning_logs",
    "plots/learning_curves.png",
)
_WRITTEN = {
    "train": _TRAINING,
    "pretrain": _TRAINING,
    "evaluate": (
        *("ap.csv", "confusion.csv", "errors.csv", "plots/worst"),
        *("report.html", "suspect_labels.csv", "plots/suspect_labels", "plots/score_curves.png"),
        *("plots/precision_recall.png", "plots/confusion_matrix.png", "plots/error_types.png"),
        *("detections/coco.json", "detections/voc", "rescored/coco.json", "rescored/voc"),
    ),
    "predict": ("detections.json",),
    "export": ("model.ckpt", "model.onnx", "model.onnx.data", "model.xml", "model.bin"),
    "check_data": ("problems.csv", "plots/samples.jpg"),
    "report": ("report.csv", "report.html", "report.png"),
}
# Settings that tell the command of a config that does not name it. The first match counts.
_SETTINGS = {
    "predict": {"checkpoint", "source", "min_score", "draw"},
    "evaluate": {"worst_images", "data._target_"},
    "export": {"calibration_images", "data._target_"},
    "check_data": {"augment._target_", "data._target_"},
}


def record_outputs(folder: Path, command: str, files: Iterable[Path] = ()) -> None:
    """Call before the first output, so that even a killed run's files are known as outputs.

    `files` are those that take their names from the user's, relative to `folder`.
    """
    write_json(folder / RECORD, {"command": command, "files": [each.as_posix() for each in files]})


def run_outputs(folder: Path) -> set[Path]:
    """The files and folders that a run in `folder` writes. Empty if there is no run."""
    try:
        command, files = _recorded(folder)
    except UserError:  # no config.yaml, or one of the user's own
        return set()
    if command not in _WRITTEN:
        return set()
    return {folder / name for name in ("config.yaml", "results.json", *_WRITTEN[command], *files)}


def _recorded(folder: Path) -> tuple[Any, list[str]]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / RECORD).read_bytes())
        # Being hidden, the record can outlast a run that the user has deleted.
        if any((folder / name).exists() for name in _WRITTEN[record["command"]]):
            return record["command"], record["files"]
    return _configured(folder)


def _configured(folder: Path) -> tuple[Any, list[str]]:
    config = flatten(RunFolder(folder).read_config())
    matching = (command for command, keys in _SETTINGS.items() if keys <= config.keys())
    command = config.get("invocation.command") or next(matching, None)
    if not command and "runs" in config and (folder / "report.html").exists():
        command = "report"
    return str(command), ["images", "videos"] if command == "predict" and config.get("draw") else []
