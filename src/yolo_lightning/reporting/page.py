"""A comparison as one HTML page that needs no other file."""

import io
import statistics
from typing import Any

from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from yolo_lightning.reporting.comparison import Comparison
from yolo_lightning.reporting.comparison_plots import axis_values
from yolo_lightning.reporting.curves import loss_axes, series
from yolo_lightning.reporting.figures import figure
from yolo_lightning.reporting.templates import embedded, render

COLOURED = 10  # the best groups; the rest are grey


def render_page(title: str, comparisons: list[Comparison]) -> str:
    return render("page.html", title=title, sections=[_section(each) for each in comparisons])


def _section(comparison: Comparison) -> dict[str, Any]:
    colours = [
        to_hex(f"C{index}") if index < COLOURED else "#c8c8c8"
        for index in range(len(comparison.groups))
    ]
    return {
        "comparison": comparison,
        "colours": colours,
        "curves": _curves(comparison, colours),
        "heat_map": _heat_map(comparison),
        "class_ap": _class_ap(comparison),
    }


def _curves(comparison: Comparison, colours: list[str]) -> str:
    with figure(11, 4) as drawing:
        score, loss = drawing.subplots(1, 2)
        for group, colour in reversed(list(zip(comparison.groups, colours, strict=True))):
            for run in group.runs:
                score.plot(*series(run.rows, "val/map"), ".-", color=colour, linewidth=1.2)
                loss.plot(*series(run.rows, "train/loss"), ".-", color=colour, linewidth=1.2)
        score.set(title="Validation mAP", xlabel="step", ylim=(0, None))
        score.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        loss_axes(loss, "Training loss")
        png = io.BytesIO()
        drawing.savefig(png, format="png", dpi=160)
    return embedded(png.getvalue(), "png")


def _heat_map(comparison: Comparison) -> dict[str, Any] | None:
    if len(comparison.keys) != 2:
        return None
    groups = {group.values: group for group in comparison.groups}
    known = [mean for group in groups.values() if (mean := group.val[0]) is not None]
    low, high = min(known, default=0), max(known, default=0)
    shades = {
        values: to_hex(colormaps["Greens"](0.05 + 0.5 * (mean - low) / ((high - low) or 1)))
        for values, group in groups.items()
        if (mean := group.val[0]) is not None
    }
    rows, columns = axis_values(comparison)
    return {"rows": rows, "columns": columns, "groups": groups, "shades": shades}


def _class_ap(comparison: Comparison) -> dict[str, list[float | None]]:
    """For each class, the best groups' mean validation AP at their runs' best epochs."""
    best = [[run.best_row for run in group.counted] for group in comparison.groups[:COLOURED]]
    columns = {key for rows in best for row in rows for key in row if key.startswith("val/ap/")}
    return {
        column.removeprefix("val/ap/"): [
            statistics.fmean(values) if (values := series(rows, column)[1]) else None
            for rows in best
        ]
        for column in sorted(columns)
    }
