"""YOLOv1 as a PyTorch Lightning and Hydra experiment framework."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolo_lightning.boxes import Detections
    from yolo_lightning.cli.commands import run
    from yolo_lightning.errors import UserError
    from yolo_lightning.inference.detector import Detector
    from yolo_lightning.training.datamodule import YoloDataModule
    from yolo_lightning.training.module import YoloModule

__all__ = ["Detections", "Detector", "UserError", "YoloDataModule", "YoloModule", "run"]

_HOMES = {
    "Detections": "boxes",
    "Detector": "inference.detector",
    "UserError": "errors",
    "YoloDataModule": "training.datamodule",
    "YoloModule": "training.module",
    "run": "cli.commands",
}


def __getattr__(name: str) -> Any:
    # On demand, so that a command can answer --help without importing torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
