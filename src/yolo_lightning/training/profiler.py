"""Where a run's time goes, in a few lines."""

import torch
from lightning.pytorch.profilers import SimpleProfiler

# By the ends of the names of Lightning's actions.
_PARTS = {
    "waiting for data": ("train_dataloader_next",),
    "copying to the device": ("batch_to_device",),
    "forward pass and loss": ("Strategy.training_step",),
    "backward pass": ("Strategy.backward",),
    "validation": ("val_next", "Strategy.validation_step", "Module.on_validation_epoch_end"),
    "checkpoints": ("save_checkpoint",),
}


class TimeSplit(SimpleProfiler):
    """It waits for a GPU around every action, so the run is a little slower than without it."""

    def start(self, action_name: str) -> None:
        _synchronise()
        super().start(action_name)

    def stop(self, action_name: str) -> None:
        _synchronise()
        super().stop(action_name)

    def summary(self) -> str:
        if self._stage != "fit":
            return ""
        seconds = {part: self._seconds(ends) for part, ends in _PARTS.items()}
        inside = seconds["forward pass and loss"] + seconds["backward pass"]
        seconds["clipping and optimizer"] = self._seconds(("run_training_batch",)) - inside
        whole = max(self._seconds(("run_training_epoch",)), sum(seconds.values()))
        seconds["the rest"] = whole - sum(seconds.values())
        lines = (f"  {part:<24}{each:8.2f} s {each / whole:5.0%}" for part, each in seconds.items())
        return "\n".join(["Where the time went:", *lines])

    def _seconds(self, ends: tuple[str, ...]) -> float:
        return sum(
            sum(times) for name, times in self.recorded_durations.items() if name.endswith(ends)
        )


def _synchronise() -> None:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
