"""The figures of an evaluation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yolo_lightning.metrics.error_types import TYPES
from yolo_lightning.metrics.ranking import Ranking
from yolo_lightning.reporting.figures import figure
from yolo_lightning.system.names import printable

MAX_CLASSES = 100  # more cannot be read in a figure; the CSV files have them all
MAX_POINTS = 10_000  # of a curve
_LINES = ("-", "--", ":", "-.")
_TYPE_COLOURS = ("#4c9f70", "#4a7fc1", "#e8b04a", "#9b72b0", "#d1584f")


def precision_recall(
    folder: Path, names: Sequence[str], rankings: Sequence[Ranking], iou: float
) -> None:
    shown = [pair for pair in zip(names, rankings, strict=True) if pair[1].positives][:MAX_CLASSES]
    columns = -(-len(shown) // 25)
    with figure(6 + 1.7 * columns, 5.2, folder / "precision_recall.png") as drawing:
        axes = drawing.subplots()
        for index, (_, ranking) in enumerate(shown):
            style = _LINES[index // 10 % len(_LINES)]
            marker = "." if len(ranking.hits) < 30 else None
            count = len(ranking.hits)
            # Closer together at the start, where a curve moves most.
            some = np.geomspace(1, count, MAX_POINTS).round() - 1 if count > MAX_POINTS else None
            at = np.arange(count) if some is None else np.unique(some.astype(int))
            axes.plot(ranking.recall[at], ranking.precision[at], linestyle=style, marker=marker)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.02))
        axes.set_title(f"Precision and recall at IoU {iou:g}")
        # Given apart from the lines, a name that begins with an underscore is not hidden.
        labels = [_short(name) for name, _ in shown]
        drawing.legend(axes.lines, labels, loc="outside right center", ncols=columns, fontsize=8)


def confusion_matrix(
    folder: Path, names: Sequence[str], matrix: np.ndarray, min_score: float
) -> None:
    """The last row is background and the last column is missed. Colour is the share of a row."""
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    kept = [*range(min(len(names), MAX_CLASSES)), -1]
    matrix, shares = matrix[np.ix_(kept, kept)], shares[np.ix_(kept, kept)]
    labels, side = [_short(name) for name in names[:MAX_CLASSES]], min(3.5 + 0.3 * len(kept), 18)
    with figure(side + 0.5, side, folder / "confusion_matrix.png") as drawing:
        axes = drawing.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(kept)), [*labels, "(missed)"], rotation=90, fontsize=8)
        axes.set_yticks(range(len(kept)), [*labels, "(background)"], fontsize=8)
        axes.set(xlabel="detected", ylabel="true", title=f"Scores above {min_score:.3g}")
        size = 7 if len(kept) < 45 else 5
        for row, column in zip(*np.nonzero(matrix), strict=True):
            colour = "white" if shares[row, column] > 0.6 else "black"
            count = str(matrix[row, column])
            axes.text(column, row, count, ha="center", va="center", color=colour, fontsize=size)


def error_types(folder: Path, table: Sequence[tuple[str, np.ndarray]]) -> None:
    names, rows = zip(*table[: MAX_CLASSES + 1], strict=True)
    shares = 100 * np.array(rows)
    with figure(8, 1.5 + 0.27 * len(names), folder / "error_types.png") as drawing:
        axes, starts = drawing.subplots(), shares.cumsum(axis=1) - shares
        for kind, (name, colour) in enumerate(zip(TYPES, _TYPE_COLOURS, strict=True)):
            label = f"{name} {shares[0, kind]:.1f}%"
            axes.barh(
                range(len(names)), shares[:, kind], left=starts[:, kind], color=colour, label=label
            )
        axes.set_yticks(range(len(names)), [_short(name) for name in names], fontsize=8)
        axes.set(xlim=(0, 100), ylim=(len(names) - 0.5, -0.5))
        axes.set_xlabel("% of a class's N best detections (N: its objects)")
        drawing.legend(loc="outside upper center", ncols=len(TYPES), fontsize=8)


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 24 else name[:23] + "…"
