"""What `report` writes and prints."""

from pathlib import Path
from typing import Any

from yolo_lightning.reporting.comparison import Comparison, compare, joint_table
from yolo_lightning.reporting.comparison_plots import plot_scores
from yolo_lightning.reporting.page import render_page
from yolo_lightning.reporting.terminal import print_table
from yolo_lightning.system.components import Config
from yolo_lightning.system.files import write_csv, write_text
from yolo_lightning.system.run_folder import RunFolder

FOR_THE_FILE = "val_ap50_std", "val_ap_std", "runs"  # too wide for a terminal


def report(config: Config, folder: RunFolder) -> dict[str, Any]:
    root = Path(config["runs"])
    comparisons = compare(root)
    header, *rows = table = joint_table(comparisons)
    write_csv(folder.path / "report.csv", table)
    write_text(folder.path / "report.html", render_page(root.name, comparisons))
    plot_scores(comparisons, folder.path / "report.png")

    if len(comparisons) > 1:
        print("These runs differ in their data or protocol. Each part is ranked by itself.")
    for comparison in comparisons:
        if len(comparisons) > 1:
            print(f"\nData: {comparison.data}")
        _print(comparison)
    print(f"Page: {folder.path / 'report.html'}\nTable: {folder.path / 'report.csv'}")
    return {
        "rows": [dict(zip(header, row, strict=True)) for row in rows],
        "notes": [note for comparison in comparisons for note in comparison.notes],
    }


def _print(comparison: Comparison) -> None:
    header, *rows = comparison.table()
    settings = slice(1, 1 + len(comparison.keys))
    for row in rows:
        row[settings] = map(str, row[settings])  # a rate of 1e-4 is not 0.000
    shown = [n for n, name in enumerate(header) if name not in FOR_THE_FILE]
    print_table([header[n] for n in shown], [[row[n] for n in shown] for row in rows])
    print(f"Ranked on validation mAP ({comparison.protocol}).")
    for note in comparison.notes:
        print(f"Note: {note}")
