"""A run's learning curves."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from yolo_lightning.reporting.figures import figure
from yolo_lightning.system.run_folder import RunFolder

STAGE_COLOURS = {"train": "C0", "val": "C1"}


def series(rows: Sequence[dict[str, str]], column: str) -> tuple[list[int], list[float]]:
    """The steps at which `column` was logged, and its values."""
    logged = [row for row in rows if column in row]
    return [int(row["step"]) for row in logged], [float(row[column]) for row in logged]


def loss_axes(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="step")
    low, high = axes.dataLim.intervaly
    if 0 < 10 * low < high:
        axes.set_yscale("log")
        # The default labels are mathtext, which is switched off.
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")


def plot_learning_curves(folder: RunFolder, monitor: str, score_title: str) -> None:
    rows = folder.read_metrics()
    columns = sorted({name for row in rows for name in row})  # not in the order of logging
    with figure(13, 3.8, folder.plots / "learning_curves.png") as drawing:
        total, terms, score = drawing.subplots(1, 3)
        detects = monitor == "map"
        for column in columns:
            stage, _, name = column.partition("/")
            if name == "loss" and stage in STAGE_COLOURS:
                total.plot(*series(rows, column), ".-", label=stage, color=STAGE_COLOURS[stage])
            elif stage == "train":
                colour = f"C{2 + len(terms.lines) % 8}"  # neither train's nor val's
                terms.plot(*series(rows, column), ".-", label=name, color=colour)
        for axes, title in (
            (total, "Loss"),
            (terms, "Terms of the training loss" if detects else "Training scores"),
        ):
            loss_axes(axes, title)
            if axes.lines:
                axes.legend()
        score.plot(*series(rows, f"val/{monitor}"), ".-", color=STAGE_COLOURS["val"])
        score.set(title=f"Validation {score_title}", xlabel="step", ylim=(0, 1))
