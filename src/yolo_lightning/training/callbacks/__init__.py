"""What the `train` command adds to a Trainer, and a script can add too."""

from yolo_lightning.training.callbacks.averaging import RampedAveraging
from yolo_lightning.training.callbacks.checkpoints import AtomicCheckpointIO, Checkpoints
from yolo_lightning.training.callbacks.divergence import StopOnDivergence
from yolo_lightning.training.callbacks.layer_table import LayerTable
from yolo_lightning.training.callbacks.progress import Progress

__all__ = [
    "AtomicCheckpointIO",
    "Checkpoints",
    "LayerTable",
    "Progress",
    "RampedAveraging",
    "StopOnDivergence",
]
