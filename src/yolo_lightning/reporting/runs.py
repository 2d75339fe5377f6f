"""The trainings under a folder: their settings, their data, and which are the same run."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

from yolo_lightning.errors import UserError
from yolo_lightning.metrics.protocol_names import describe_protocol
from yolo_lightning.system.components import upgraded
from yolo_lightning.system.run_folder import RunFolder, flatten, is_within

# Keys, with all below them, that are not compared. The data and protocol are, but apart.
_NOT_SETTINGS = (
    *("seed", "resume", "trust_code", "invocation", "logger", "trainer.logger"),
    *("data", "metric.protocol", "metric.iou"),
)
_LOADING = ("data.image_size", "data.batch_size")  # settings after all: how the data is used
_NOT_DATA = (*_LOADING, "data.workers", "data.download")


class Run:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self.name = name
        self.config = upgraded(folder.read_config())
        self.results, self.rows = folder.read_results(), folder.read_metrics()
        self.status = self.results.get("status", "unfinished")
        invocation = self.config.get("invocation", {})
        self.choices, self.typed = invocation.get("choices", {}), invocation.get("keys", [])
        self.chosen = invocation.get("chosen", [])
        flat = {key: _hashable(value) for key, value in flatten(self.config).items()}

        self.seed, self.id = flat.get("seed"), invocation.get("id") or flat.get("logger.id")
        self.data_id = self.results.get("data_id") or invocation.get("data_id")
        self.data_settings = {
            key: value
            for key, value in flat.items()
            if key.startswith("data.") and key not in _NOT_DATA and value is not None
        }
        self.protocol = describe_protocol(flat["metric.protocol"], flat["metric.iou"])
        self.settings = {
            key: "auto" if key in self.chosen else value
            for key, value in (self.choices | flat).items()
            if key in _LOADING or not is_within(key, _NOT_SETTINGS)
        }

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


def find_runs(root: Path) -> list[Run]:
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
    _add_later_defaults(runs)
    return runs


def by_data(runs: list[Run]) -> dict[str, list[Run]]:
    """The runs on each data set, under a name that tells it from the others."""
    # A run without a data_id joins those with its data settings, unless they disagree.
    ids = defaultdict(set)
    for run in runs:
        if run.data_id:
            ids[frozenset(run.data_settings.items())].add(run.data_id)
    members = defaultdict(list)
    for run in runs:
        settings = frozenset(run.data_settings.items())
        matched = min(ids[settings]) if len(ids[settings]) == 1 else settings
        members[run.data_id or matched].append(run)

    named: dict[str, list[Run]] = {}
    for key, same in members.items():
        others = [each[0] for each in members.values() if each is not same]
        name = _data_name(same[0], others) + (
            f" ({str(key)[:8]})" * (not isinstance(key, frozenset))
        )
        named[name if name not in named else f"{name} {len(named) + 1}"] = same
    return named


def one_per_seed(runs: list[Run]) -> tuple[list[Run], list[str]]:
    """Of runs with the same data and settings, those that count, and a note on each other."""
    kept: dict[Any, Run] = {}
    notes = []
    # The one that got furthest, and never the one that scored best.
    for run in sorted(runs, key=lambda run: (run.status != "finished", -len(run.rows))):
        if (first := kept.setdefault(run.seed, run)) is not run:
            copy = run.id and run.id == first.id
            what = "is a copy of" if copy else f"repeats seed {run.seed} of"
            notes.append(f"{run.name} {what} {first.name}, and is not counted.")
    return [run for run in runs if kept[run.seed] is run], notes


def _data_name(run: Run, others: list[Run]) -> str:
    """Its root or choice, and the settings in which others of that name differ."""

    def base(each: Run) -> str:
        return str(each.data_settings.get("data.root") or each.choices.get("data", "data"))

    alike = [each for each in others if base(each) == base(run)]
    differing = [
        f"{key}={value}"
        for key, value in run.data_settings.items()
        if any(each.data_settings.get(key) != value for each in alike)
    ]
    return " ".join([base(run), *differing])


def _add_later_defaults(runs: list[Run]) -> None:
    """An earlier release's run lacks some keys. It takes them from runs that left them alone."""
    later = [run for run in runs if {"module", "callbacks"} & run.config.keys()]
    for run in (run for run in runs if run not in later):
        # Those of its own experiment first, as an experiment may set any key.
        experiment = run.choices.get("experiment")
        for other in sorted(later, key=lambda other: other.choices.get("experiment") != experiment):
            for key, value in other.settings.items():
                unset = run.settings.get(key) is None and key in other.chosen
                if (unset or key not in run.settings) and _is_default(key, other, run):
                    run.settings[key] = value


def _is_default(key: str, run: Run, earlier: Run) -> bool:
    """Whether `run` has the value that `earlier` would have, were it started today."""
    group = key.partition(".")[0]
    if is_within(key, (each for each in run.typed if each not in earlier.choices)):
        return False
    same_choices = all(run.choices.get(n) == earlier.choices.get(n) for n in (group, "experiment"))
    return same_choices or group not in earlier.config


def _hashable(value: Any) -> Any:
    return str(value) if isinstance(value, list) else value
