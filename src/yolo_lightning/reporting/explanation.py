"""The paper's figure 2: from the grid, by way of boxes and class probabilities, to detections."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch

from yolo_lightning.boxes import Detections
from yolo_lightning.reporting.drawing import class_colour, draw_detections
from yolo_lightning.reporting.figures import figure
from yolo_lightning.reporting.fonts import class_labels

PANEL = 6.5  # inches, along the image's longer side
PIXELS = 720  # likewise
ROOMY = 36  # pixels: a cell this large has room for a number
MAX_NUMBERED_BOXES = 8
MAX_LEGEND = 12


class Grid(Protocol):
    """What `Detector.grid` gives."""

    @property
    def boxes(self) -> np.ndarray: ...  # (rows, columns, B, 4) pixels
    @property
    def confidences(self) -> np.ndarray: ...  # (rows, columns, B)
    @property
    def classes(self) -> np.ndarray: ...  # (rows, columns, C)
    @property
    def cell(self) -> tuple[float, float]: ...  # width and height in pixels


def save_explanation(path: Path, image: np.ndarray, grid: Grid, found: Detections) -> None:
    rows, columns, per_cell = grid.confidences.shape
    scale = PIXELS / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    pale = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) // 2 + 128, cv2.COLOR_GRAY2RGB)
    detected = draw_detections(image, replace(found, boxes=found.boxes * scale))
    # The cells' edges. The last may lie beyond the image.
    xs, ys = (np.arange(n + 1) * grid.cell[i] * scale for i, n in enumerate((columns, rows)))
    panels = {
        f"Grid: {rows} rows × {columns} columns": image,
        f"All {rows * columns * per_cell:,} boxes, bolder with more confidence": pale,
        "Each cell's likeliest class, stronger with its score": pale,
        f"Detections: {len(found):,}": detected,
    }
    inches = [PANEL * side / PIXELS for side in (width, height)]
    with figure(2 * max(inches[0], 4) + 0.3, 2 * inches[1] + 1.8, path) as drawing:
        axes = drawing.subplots(2, 2).ravel()
        for each, (title, picture) in zip(axes, panels.items(), strict=True):
            each.imshow(picture, extent=(0, width, height, 0))
            each.set_title(title, fontsize=11)
            each.set_autoscale_on(False)
            each.set_axis_off()
        _lines(axes[0], xs, ys)
        _boxes(axes[1], grid.boxes.reshape(-1, 4) * scale, grid.confidences.ravel())
        handles = _class_map(axes[2], grid, xs, ys, found.classes)
        # Given its labels, a legend keeps those that begin with an underscore.
        labels = [f" {each.get_label()}" for each in handles]
        drawing.legend(handles, labels, loc="outside lower left", ncols=4, fontsize=10)


def _lines(axes: Axes, xs: np.ndarray, ys: np.ndarray) -> None:
    lines = [[(x, 0), (x, ys[-1])] for x in xs] + [[(0, y), (xs[-1], y)] for y in ys]
    width = float(np.clip(min(xs[1], ys[1]) / 60, 0.3, 1))
    for colour, times in ("white", 2.2), ("black", 1):  # to show on dark and light alike
        axes.add_collection(LineCollection(lines, colors=colour, lw=width * times, alpha=0.6))


def _boxes(axes: Axes, boxes: np.ndarray, confidences: np.ndarray) -> None:
    order = np.argsort(confidences)  # the best on top
    boxes, confidences = boxes[order], confidences[order]
    weights = confidences.clip(0, 1)
    faintest = min(0.3, 3 / len(boxes) ** 0.5)  # or thousands of them would hide the image
    colours = np.zeros((len(boxes), 4))
    colours[:, 3] = faintest + (1 - faintest) * weights
    outlines = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    thickest = 4.5 if len(boxes) < 500 else 1.8
    widths = 0.3 + thickest * weights
    axes.add_collection(PolyCollection(list(outlines), fc="none", ec=colours, linewidths=widths))

    numbered: list[np.ndarray] = []
    for box, confidence in zip(boxes[::-1], confidences[::-1], strict=True):
        if len(numbered) == MAX_NUMBERED_BOXES or (numbered and confidence < 0.1):
            break
        corner = box[:2].clip(0, [axes.get_xlim()[1] - ROOMY, axes.get_ylim()[0] - ROOMY / 2])
        if all(np.abs(corner - other).max() > ROOMY for other in numbered):
            numbered.append(corner)
            tag = {"facecolor": "black", "linewidth": 0, "pad": 1}
            x, y = corner
            axes.text(x, y, f"{confidence:.2f}", color="white", size=8, va="top", bbox=tag)


def _class_map(
    axes: Axes, grid: Grid, xs: np.ndarray, ys: np.ndarray, classes: tuple[str, ...]
) -> list[Patch]:
    """Returns the legend. An empty cell's class is never trained, so the score sets the colour."""
    labels, probabilities = grid.classes.argmax(-1), grid.classes.max(-1)
    scores = probabilities.clip(0, 1) * grid.confidences.max(-1).clip(0, 1)
    ranked = dict.fromkeys(labels.ravel()[np.argsort(-scores.ravel(), kind="stable")].tolist())
    named = list(ranked)[: MAX_LEGEND - (len(ranked) > MAX_LEGEND)]
    palette = np.full((len(classes), 3), 0.5)
    palette[named] = np.array([class_colour(label) for label in named]) / 255
    opacity = 0.12 + 0.83 * (scores / max(scores.max(), 1e-6)) ** 0.7
    axes.pcolormesh(xs, ys, np.dstack([palette[labels], opacity]))

    if min(xs[1], ys[1]) >= ROOMY:
        _lines(axes, xs, ys)
        letters = int(xs[1] / 7.5)
        short = class_labels(classes, letters)
        if max(map(len, short)) > letters:  # they came out alike, and were given numbers
            short = class_labels(classes, max(2, letters - 4))
        # With one class, or a head that has only scores, every probability is 1.
        numbers = not np.allclose(probabilities, 1)
        for (row, column), label in np.ndenumerate(labels):
            lines = [short[int(label)]] * bool(ys[1] > 1.2 * ROOMY)
            text = "\n".join(lines + [f"{probabilities[row, column]:.2f}"] * numbers)
            x, y = xs[column] + xs[1] / 2, ys[row] + ys[1] / 2
            axes.text(x, y, text, size=8, ha="center", va="center", clip_on=True, in_layout=False)
    legend = [Patch(color=palette[label], label=class_labels(classes)[label]) for label in named]
    return legend + [Patch(color="0.5", label="other classes")] * (len(ranked) > len(named))
