"""Runs grouped by the settings that differ, and ranked on validation."""

import os
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from yolo_lightning.errors import UserError
from yolo_lightning.metrics.protocol_names import describe_protocol
from yolo_lightning.system.run_folder import RunFolder, flatten

_NOT_SETTINGS = ("seed", "resume", "logger.", "invocation.", "data.workers", "data.download")


class Run:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self.name = name
        self.config = folder.read_config()
        self.results, self.rows = folder.read_results(), folder.read_metrics()
        self.status = self.results.get("status", "unfinished")
        invocation = self.config.get("invocation", {})
        self.choices, self.typed = invocation.get("choices", {}), invocation.get("keys", [])
        values = {k: v for k, v in flatten(self.config).items() if not k.startswith(_NOT_SETTINGS)}
        self.settings = {k: _hashable(v) for k, v in (self.choices | values).items()}

    @cached_property
    def best_row(self) -> dict[str, str]:
        validated = [row for row in reversed(self.rows) if "val/map" in row]
        return max(validated, key=lambda row: float(row["val/map"]), default={})

    @property
    def val_map(self) -> float | None:
        """The best so far, for a run that is unfinished."""
        if self.results:
            return self.results.get("val_map")
        return float(self.best_row["val/map"]) if self.best_row else None


@dataclass
class Group:
    """Runs that differ in their seed alone."""

    values: tuple[Any, ...]
    runs: list[Run]

    @property
    def counted(self) -> list[Run]:
        """The finished runs; while there are none, the unfinished."""
        finished = [run for run in self.runs if run.status == "finished"]
        return finished or [run for run in self.runs if run.status == "unfinished"]

    @property
    def provisional(self) -> bool:
        return all(run.status != "finished" for run in self.runs)

    @property
    def val(self) -> tuple[float | None, float | None]:
        return _mean_and_spread([run.val_map for run in self.counted])

    @property
    def test(self) -> tuple[float | None, float | None]:
        tested = [run for run in self.counted if run.results.get("split") == "test"]
        return _mean_and_spread([run.results["map"] for run in tested])

    @property
    def seconds(self) -> float | None:
        return _mean_and_spread([run.results.get("train_seconds") for run in self.counted])[0]

    @property
    def status(self) -> str:
        counts = Counter(run.status for run in self.runs)
        return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


class Comparison:
    def __init__(self, root: Path) -> None:
        runs = _find_runs(root)
        self.root, self.keys = root, _differing_keys(runs)
        members = defaultdict(list)
        for run in runs:
            members[tuple(run.settings.get(key) for key in self.keys)].append(run)
        self.groups = sorted(
            (Group(*item) for item in members.items()),
            key=lambda group: (group.val[0] is None, group.provisional, -(group.val[0] or 0)),
        )
        metrics = (run.config["metric"] for run in runs)
        self.protocol = " or ".join(
            dict.fromkeys(describe_protocol(each["protocol"], each["iou"]) for each in metrics)
        )

    def table(self) -> list[list[Any]]:
        """A header, then a row a group."""
        scores = ["val_map", "val_std", "test_map", "test_std", "train_seconds"]
        return [
            ["rank", *self.keys, *scores, "status", "runs"],
            *(
                [
                    None if group.val[0] is None else rank,
                    *group.values,
                    *group.val,
                    *group.test,
                    group.seconds and round(group.seconds),
                    group.status,
                    " ".join(run.name for run in group.runs),
                ]
                for rank, group in enumerate(self.groups, start=1)
            ),
        ]


def _find_runs(root: Path) -> list[Run]:
    if not root.is_dir():
        raise UserError(f"runs: there is no folder {root}.")
    runs = []
    for place, folders, files in os.walk(root, followlinks=True):
        folder = RunFolder(Path(place))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if folder.config.name in files and {"trainer", "metric"} <= folder.read_config().keys():
            name = folder.path.relative_to(root).as_posix()
            runs.append(Run(folder, root.name if name == "." else name))
            folders.clear()
    if not runs:
        raise UserError(f"runs: there are no trainings in {root}.")
    return runs


def _differing_keys(runs: list[Run]) -> list[str]:
    """Without those that only follow from a choice, as `model.trunk.name` does from `model`."""

    def variants(*keys: str) -> int:
        return len({tuple(run.settings.get(key) for key in keys) for run in runs})

    keys = [key for key in {k: 0 for run in runs for k in run.settings} if variants(key) > 1]
    choices = [key for key in keys if any(key in run.choices for run in runs)]
    typed = {key for run in runs for key in run.typed} & {*keys}
    shown = [key for key in keys if key in typed]
    for key in keys:
        follows = any(each in choices for each in shown) and variants(*shown, key) == variants(
            *shown
        )
        if key not in typed and not follows:
            shown.append(key)
    return shown


def _hashable(value: Any) -> Any:
    return str(value) if isinstance(value, list) else value


def _mean_and_spread(values: list[float | None]) -> tuple[float | None, float | None]:
    known = [value for value in values if value is not None]
    return (
        statistics.fmean(known) if known else None,
        statistics.stdev(known) if len(known) > 1 else None,
    )
