"""The figures of a comparison."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from yolo_lightning.reporting.comparison import Comparison, Group
from yolo_lightning.reporting.figures import figure
from yolo_lightning.reporting.fonts import legible

MAX_ROWS = 60  # more cannot be read in a figure; the table has them all
MAX_PANELS = 12


def plot_scores(comparisons: list[Comparison], path: Path) -> None:
    """A heat map for two settings; otherwise a row for each setting, with a dot for each seed.

    Each data set and protocol has a panel of its own.
    """
    shown = comparisons[:MAX_PANELS]
    widths, heights = zip(*map(_size, shown), strict=True)
    with figure(max(widths), sum(heights), path) as drawing:
        panels = drawing.subfigures(len(shown), squeeze=False, height_ratios=heights)
        for comparison, panel in zip(shown, panels.flat, strict=True):
            (_heat_map if _has_two_axes(comparison) else _rows)(comparison, panel.subplots())
            if len(comparisons) > 1:
                panel.suptitle(
                    _end(comparison.data, int(9 * max(widths))), fontsize=10, weight="bold"
                )


def _has_two_axes(comparison: Comparison) -> bool:
    return len(comparison.keys) == 2 and len(comparison.groups) <= 400


def _size(comparison: Comparison) -> tuple[float, float]:
    if _has_two_axes(comparison):
        rows, columns = axis_values(comparison)
        return max(5, 2 + 1.5 * len(columns)), 1.4 + 0.8 * len(rows)
    return 8, 1.2 + 0.36 * min(len(comparison.groups), MAX_ROWS)


def _end(value: Any, length: int) -> str:
    return legible(str(value))[-length:]


def axis_values(comparison: Comparison) -> list[list[Any]]:
    """For each key, the values that it takes, in order."""
    columns = zip(*(group.values for group in comparison.groups), strict=True)
    return [sorted(set(values), key=_numbers_first) for values in columns]


def _numbers_first(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, int | float) else (True, str(value))


def _rows(comparison: Comparison, axes: Axes) -> None:
    groups = sorted(comparison.groups[:MAX_ROWS], key=lambda g: [*map(_numbers_first, g.values)])
    for row, group in enumerate(groups):
        scores = [run.val_map for run in group.counted if run.val_map is not None]
        axes.barh(row, group.val[0] or 0, color="#a9c7e8")
        axes.plot(scores, [row] * len(scores), ".", color="#1c2128")
        axes.text(max(scores, default=0) + 0.015, row, _caption(group), va="center", fontsize=9)
    labels = [_end(", ".join(map(str, group.values)), 60) for group in groups]
    axes.set_yticks(range(len(groups)), labels)
    axes.set(xlim=(0, 1.15), xticks=np.arange(6) / 5, ylim=(len(groups) - 0.5, -0.5))
    axes.set(xlabel=f"validation mAP ({comparison.protocol}); a dot is a seed")
    axes.set_title(", ".join(comparison.keys)[:80], loc="left")


def _heat_map(comparison: Comparison, axes: Axes) -> None:
    rows, columns = axis_values(comparison)
    means = np.full((len(rows), len(columns)), np.nan)
    for group in comparison.groups:
        row, column = rows.index(group.values[0]), columns.index(group.values[1])
        means[row, column] = np.nan if group.val[0] is None else group.val[0]
        axes.text(column, row, _caption(group), ha="center", va="center", fontsize=9)
    axes.imshow(means, cmap="Greens", alpha=0.55, aspect="auto")
    axes.set_yticks(range(len(rows)), [_end(value, 40) for value in rows])
    axes.set_xticks(range(len(columns)), [_end(value, 20) for value in columns])
    axes.set(ylabel=comparison.keys[0], xlabel=comparison.keys[1])
    axes.set_title(f"Validation mAP ({comparison.protocol})", fontsize=10)


def _caption(group: Group) -> str:
    mean, spread = group.val
    if mean is None:
        return group.status
    return (
        f"{mean:.3f}"
        + ("" if spread is None else f" ± {spread:.3f}")
        + " so far" * group.provisional
    )
