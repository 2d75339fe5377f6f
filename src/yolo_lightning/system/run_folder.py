"""The files of a run."""

import csv
import io
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from yolo_lightning.errors import UserError
from yolo_lightning.system.files import write_text

# What some command writes. Anything else, such as a scheduler's log, may share the folder.
_OUTPUTS = {
    *("config.yaml", "metrics.csv", "results.json", "checkpoints", "plots"),
    *("detections", "detections.json", "rescored", "images", "videos"),
    *("ap.csv", "confusion.csv", "errors.csv", "problems.csv", "suspect_labels.csv"),
}
_STAND_IN = "\ud800"  # cannot be in decoded text


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def results(self) -> Path:
        return self.path / "results.json"

    @property
    def plots(self) -> Path:
        return self.path / "plots"

    @property
    def scratch(self) -> Path:
        """For what only saves time while the run lasts."""
        return self.path / ".scratch"

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    def require_unused(self) -> None:
        for used in self.path.iterdir() if self.path.exists() else ():
            if used.name in _OUTPUTS or used.stem in ("model", "report"):
                raise UserError(
                    f"{self.path} already holds a run ({used.name}). Choose another "
                    "hydra.run.dir, or continue a training with resume=."
                    if self.config.exists()
                    else f"{self.path} already holds a run, or your own {used.name}, which is a "
                    "name that runs write to. Choose another hydra.run.dir."
                )

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def read_config(self) -> dict[str, Any]:
        return self._read(self.config, yaml.safe_load)

    def read_results(self) -> dict[str, Any]:
        """Empty until the run has ended."""
        return self._read(self.results, json.loads) if self.results.exists() else {}

    def read_metrics(self) -> list[dict[str, str]]:
        """The logged rows, without empty cells and without a last line that a crash cut short."""
        content = self.metrics.read_bytes() if self.metrics.exists() else b""
        text = content[: content.rfind(b"\n") + 1].decode("utf-8-sig", "replace")
        # Some versions of the csv module leave a lone carriage return in a name unquoted.
        rows = csv.DictReader(io.StringIO(re.sub("\r(?!\n)", _STAND_IN, text)))
        return [
            {name.replace(_STAND_IN, "\r"): value for name, value in row.items() if name and value}
            for row in rows
        ]

    @staticmethod
    def _read(path: Path, parse: Any) -> dict[str, Any]:
        try:
            content = parse(path.read_bytes())
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise UserError(f"Cannot read {path}: {error}") from error
        if not isinstance(content, dict):
            raise UserError(f"{path} is not the {path.name} of a run.")
        return content


def validation_score(results: dict[str, Any]) -> tuple[str, float | None]:
    """What chose a training's checkpoint: its name, and its value."""
    names = {"val_map": "mAP", "val_top1": "top-1", "val_similarity": "similarity"}
    return next(((names[key], results[key]) for key in names if key in results), ("", None))


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys, joined by dots as on the command line."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_within(key: str, groups: Iterable[str]) -> bool:
    """Whether a dotted key is one of `groups`, or lies below one."""
    return any(f"{key}.".startswith(f"{group}.") for group in groups)


def model_file(path: Path) -> Path:
    """`path` itself, or the model in the folder of a training or an export."""
    inside = [RunFolder(path).best, *(path / f"model.{end}" for end in ("xml", "onnx", "ckpt"))]
    for candidate in [path, *inside]:
        if candidate.is_file():
            return candidate
    raise UserError(f"{path}: there is no checkpoint or exported model there.")
