"""Runs grouped by the settings that differ, and ranked on validation."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolo_lightning.reporting.runs import Run, by_data, find_runs, one_per_seed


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

    def val_coco(self, figure: str) -> tuple[float | None, float | None]:
        scores = (run.results.get("val_coco") or {} for run in self.counted)
        return _mean_and_spread([each.get(figure) for each in scores])

    @property
    def seconds(self) -> float | None:
        return _mean_and_spread([run.results.get("train_seconds") for run in self.counted])[0]

    @property
    def status(self) -> str:
        counts = Counter(run.status for run in self.runs)
        return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


class Comparison:
    """Runs whose scores can be ranked: on one data set, by one protocol."""

    def __init__(self, data: str, runs: list[Run], keys: list[str]) -> None:
        self.data, self.protocol, self.keys = data, runs[0].protocol, keys
        members = defaultdict(list)
        for run in runs:
            members[tuple(run.settings.get(key) for key in keys)].append(run)
        self.groups: list[Group] = []
        self.notes: list[str] = []
        for values, same in members.items():
            counted, notes = one_per_seed(same)
            self.groups.append(Group(values, counted))
            self.notes += notes
        self.groups.sort(
            key=lambda group: (group.val[0] is None, group.provisional, -(group.val[0] or 0))
        )
        if 0 < (unknown := sum(not run.data_id for run in runs)) < len(runs):
            self.notes.append(
                f"{unknown} of the runs on {data} did not record their data, and are matched by "
                "their data settings alone."
            )

    def table(self) -> list[list[Any]]:
        """A header, then a row a group."""
        scores = ["val_map", "val_std", "test_map", "test_std", "train_seconds"]
        scores += ["val_ap50", "val_ap50_std", "val_ap", "val_ap_std"]
        return [
            ["rank", *self.keys, *scores, "status", "runs"],
            *(
                [
                    None if group.val[0] is None else rank,
                    *group.values,
                    *group.val,
                    *group.test,
                    group.seconds and round(group.seconds),
                    *group.val_coco("ap50"),
                    *group.val_coco("ap"),
                    group.status,
                    " ".join(run.name for run in group.runs),
                ]
                for rank, group in enumerate(self.groups, start=1)
            ),
        ]


def compare(root: Path) -> list[Comparison]:
    """One for each data set and protocol among the trainings under `root`."""
    runs = find_runs(root)
    keys = _differing_keys(runs)
    return [
        Comparison(data, [run for run in same if run.protocol == protocol], keys)
        for data, same in by_data(runs).items()
        for protocol in dict.fromkeys(run.protocol for run in same)
    ]


def joint_table(comparisons: list[Comparison]) -> list[list[Any]]:
    """If there are several, each row begins with the data and protocol that it is ranked in."""
    header, *rows = comparisons[0].table()
    if len(comparisons) == 1:
        return [header, *rows]
    rows = [[each.data, each.protocol, *row] for each in comparisons for row in each.table()[1:]]
    return [["data", "protocol", *header], *rows]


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


def _mean_and_spread(values: list[float | None]) -> tuple[float | None, float | None]:
    known = [value for value in values if value is not None]
    return (
        statistics.fmean(known) if known else None,
        statistics.stdev(known) if len(known) > 1 else None,
    )
