"""What `report` writes and prints."""

from pathlib import Path
from typing import Any

from yolo_lightning.reporting.comparison import Comparison
from yolo_lightning.reporting.comparison_plots import plot_scores
from yolo_lightning.reporting.page import render_page
from yolo_lightning.reporting.terminal import print_table
from yolo_lightning.system.components import Config
from yolo_lightning.system.files import write_csv, write_text
from yolo_lightning.system.run_folder import RunFolder


def report(config: Config, folder: RunFolder) -> dict[str, Any]:
    comparison = Comparison(Path(config["runs"]))
    header, *rows = table = comparison.table()
    results = {"rows": [dict(zip(header, row, strict=True)) for row in rows]}
    write_csv(folder.path / "report.csv", table)
    write_text(folder.path / "report.html", render_page(comparison))
    plot_scores(comparison, folder.path / "report.png")

    settings = slice(1, 1 + len(comparison.keys))
    for row in rows:
        row[settings] = map(str, row[settings])  # a rate of 1e-4 is not 0.000
    print_table(header[:-1], [row[:-1] for row in rows])
    print(f"Ranked on validation mAP ({comparison.protocol}).")
    print(f"Page: {folder.path / 'report.html'}\nTable: {folder.path / 'report.csv'}")
    return results
