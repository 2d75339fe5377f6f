"""The figures of an evaluation. Names are those that `fonts.class_labels` gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from yolo_lightning.metrics.error_types import FEW, TYPES, ErrorRow
from yolo_lightning.metrics.operating_point import at_thresholds
from yolo_lightning.metrics.ranking import Ranking
from yolo_lightning.reporting.figures import figure

MAX_CLASSES = 100  # more cannot be read in a figure; the CSV files have them all
MAX_POINTS = 10_000  # of a curve
MISSED, NO_MATCH = "(missed)", ("(poor box or duplicate)", "(background)")
_LINES = ("-", "--", ":", "-.")
_TYPE_COLOURS = ("#6db88e", "#79a5d9", "#e8b04a", "#b897c9", "#e07f77")


def precision_recall(
    folder: Path, names: Sequence[str], rankings: Sequence[Ranking], iou: float
) -> None:
    shown = _curves(names, rankings)
    columns = -(-len(shown) // 25)
    with figure(6 + 1.7 * columns, 5.2, folder / "precision_recall.png") as drawing:
        axes = drawing.subplots()
        for _, ranking, style in shown:
            marker = "." if len(ranking.hits) < 30 else None
            count = len(ranking.hits)
            # Closer together at the start, where a curve moves most.
            some = np.geomspace(1, count, MAX_POINTS).round() - 1 if count > MAX_POINTS else None
            at = np.arange(count) if some is None else np.unique(some.astype(int))
            axes.plot(ranking.recall[at], ranking.precision[at], marker=marker, **style)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.02))
        axes.set_title(f"Precision and recall at IoU {iou:g}")
        # Given apart from the lines, a name that begins with an underscore is not hidden.
        labels = [name for name, *_ in shown]
        drawing.legend(axes.lines, labels, loc="outside right center", ncols=columns, fontsize=8)


def score_curves(
    folder: Path, names: Sequence[str], rankings: Sequence[Ranking], min_score: float
) -> None:
    """Precision, recall and F1 against the threshold, for each class and over all objects."""
    shown, scores = _curves(names, rankings), np.concatenate([each.scores for each in rankings])
    thresholds = np.linspace(scores.min(initial=0), scores.max(initial=1), 201)
    curves = [([ranking], style | {"linewidth": 0.9}) for _, ranking, style in shown]
    curves.append(([*rankings], {"color": "black", "linewidth": 2}))
    labels = [*(name for name, *_ in shown), "all objects", f"min_score {min_score:.3g}"]
    with figure(11, 3.8 + 0.19 * -(-len(labels) // 6), folder / "score_curves.png") as drawing:
        panels = drawing.subplots(1, 3, sharey=True)
        for members, style in curves:
            for axes, values in zip(panels, at_thresholds(members, thresholds), strict=True):
                axes.plot(thresholds, values, **style)
        for axes, title in zip(panels, ("Precision", "Recall", "F1"), strict=True):
            axes.axvline(min_score, color="grey", linestyle=":")
            axes.set(title=title, xlabel="score", xlim=thresholds[[0, -1]], ylim=(0, 1.02))
        lines: Sequence[Line2D] = panels[0].lines
        drawing.legend(lines, labels, loc="outside lower center", ncols=6, fontsize=8)


def confusion_matrix(
    folder: Path, names: Sequence[str], matrix: np.ndarray, min_score: float
) -> None:
    """The last rows are NO_MATCH and the last column is MISSED. Colour is the share of a row."""
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    names = names[:MAX_CLASSES]
    kept = np.ix_([*range(len(names)), -2, -1], [*range(len(names)), -1])
    matrix, shares, side = matrix[kept], shares[kept], min(3.8 + 0.3 * len(names), 18)
    with figure(side + 0.8, side, folder / "confusion_matrix.png") as drawing:
        axes = drawing.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(names) + 1), [*names, MISSED], rotation=90, fontsize=8)
        axes.set_yticks(range(len(names) + 2), [*names, *NO_MATCH], fontsize=8)
        axes.set(xlabel="detected", ylabel="true", title=f"Scores above {min_score:.3g}")
        size = 7 if len(names) < 44 else 5
        for row, column in zip(*np.nonzero(matrix), strict=True):
            colour = "white" if shares[row, column] > 0.6 else "black"
            count = str(matrix[row, column])
            axes.text(column, row, count, ha="center", va="center", color=colour, fontsize=size)


def error_types(folder: Path, names: Sequence[str], table: Sequence[ErrorRow]) -> None:
    """A row that rests on few objects is thin."""
    table = table[: MAX_CLASSES + 2]
    shares, rows = 100 * np.array([row.shares for row in table]), range(len(table))
    heights = [0.3 if row.few else 0.8 for row in table]
    labels = [
        f"{name} ({row.objects:,} object{'s' * (row.objects > 1)})" if row.objects else name
        for name, row in zip(names, table, strict=False)
    ]
    with figure(8, 1.6 + 0.27 * len(table), folder / "error_types.png") as drawing:
        axes, starts = drawing.subplots(), shares.cumsum(axis=1) - shares
        for kind, (name, colour) in enumerate(zip(TYPES, _TYPE_COLOURS, strict=True)):
            bars = axes.barh(
                rows, shares[:, kind], heights, starts[:, kind], color=colour, label=name
            )
            numbers = [
                f"{share:.0f}" if share >= 3 and not row.few else ""
                for share, row in zip(shares[:, kind], table, strict=True)
            ]
            axes.bar_label(bars, numbers, label_type="center", fontsize=7)
        axes.set_yticks(rows, labels, fontsize=8)
        axes.set(xlim=(0, 100), ylim=(len(table) - 0.5, -0.5))
        thin = f"\nA thin bar rests on fewer than {FEW} detections."
        axes.set_xlabel(
            "% of a class's N best detections (N: its objects)" + thin * any(r.few for r in table)
        )
        drawing.legend(loc="outside upper center", ncols=len(TYPES), fontsize=8)


def _curves(
    names: Sequence[str], rankings: Sequence[Ranking]
) -> list[tuple[str, Ranking, dict[str, Any]]]:
    """The classes that have objects, each with a line style that is the same in every figure."""
    shown = [pair for pair in zip(names, rankings, strict=True) if pair[1].positives][:MAX_CLASSES]
    return [
        (name, ranking, {"color": f"C{n % 10}", "linestyle": _LINES[n // 10 % len(_LINES)]})
        for n, (name, ranking) in enumerate(shown)
    ]
