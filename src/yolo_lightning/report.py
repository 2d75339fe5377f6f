"""Compare the trainings under a folder."""

from pathlib import Path

from omegaconf import DictConfig

from yolo_lightning.cli.entry import new_run, run_command


def report(composed: DictConfig) -> None:
    with new_run(composed) as (config, folder):
        from yolo_lightning.files import write_csv, write_text
        from yolo_lightning.reporting.comparison import Comparison
        from yolo_lightning.reporting.comparison_plots import plot_scores
        from yolo_lightning.reporting.page import render_page
        from yolo_lightning.reporting.terminal import print_table

        comparison = Comparison(Path(config["runs"]))
        header, *rows = table = comparison.table()
        write_csv(folder.path / "report.csv", table)
        write_text(folder.path / "report.html", render_page(comparison))
        plot_scores(comparison, folder.path / "report.png")

        settings = slice(1, 1 + len(comparison.keys))
        for row in rows:
            row[settings] = map(str, row[settings])  # a rate of 1e-4 is not 0.000
        print_table(header[:-1], [row[:-1] for row in rows])
        print(f"Ranked on validation mAP ({comparison.protocol}).")
        print(f"Page: {folder.path / 'report.html'}\nTable: {folder.path / 'report.csv'}")


def main() -> None:
    run_command("report", report)


if __name__ == "__main__":
    main()
