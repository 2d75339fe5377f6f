"""What a run folder holds from the times that the run was started before."""

from dataclasses import dataclass
from typing import Any

from yolo_lightning.data.identity import DataRecord
from yolo_lightning.errors import UserError
from yolo_lightning.models.checkpoint import read_checkpoint
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.callbacks.checkpoints import holds_a_model, saved_position
from yolo_lightning.training.datamodule import YoloDataModule


@dataclass(frozen=True)
class SavedRun:
    """Without its tensors: Windows cannot replace a file that is still mapped."""

    step: int
    position: tuple[int, int]  # epoch, and batches of it done
    data: DataRecord | None  # format 1 has none

    @classmethod
    def read(cls, folder: RunFolder) -> "SavedRun | None":
        """None if the run has saved nothing, and so starts from the beginning."""
        if not folder.last.exists():
            if holds_a_model(folder) or folder.read_results().get("status") == "finished":
                raise UserError(
                    f"{folder.last} is missing, so the run cannot go on. To train further from "
                    f"its best weights, start a new run with init_from={folder.path}."
                )
            return None
        checkpoint: dict[str, Any] = read_checkpoint(folder.last)
        try:
            record = checkpoint.get(YoloDataModule.__qualname__)
            data = DataRecord(**record) if record else None
            return cls(checkpoint["global_step"], saved_position(checkpoint), data)
        except KeyError as error:
            raise UserError(f"{folder.last} has weights, but not the state of training.") from error

    def require_within(self, max_epochs: int | None) -> None:
        if 0 < (max_epochs or 0) < self.position[0] + bool(self.position[1]):
            raise UserError(f"trainer.max_epochs: the run is past epoch {max_epochs}.")
