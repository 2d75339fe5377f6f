"""`metrics.csv`. Lightning's own CSV logger erases the file when a run is resumed."""

import csv
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from yolo_lightning.errors import UserError
from yolo_lightning.system.files import write_text
from yolo_lightning.system.run_folder import RunFolder


class MetricsCsv(Logger):
    """One row a logged step. Rows past `resumed_step` are from work that was lost, and go."""

    def __init__(self, folder: str | os.PathLike[str], resumed_step: int = 0) -> None:
        super().__init__()
        self.folder = RunFolder(Path(folder))
        self.rows: list[dict[str, Any]] = [
            row for row in self.folder.read_metrics() if int(row["step"]) <= resumed_step
        ]
        self.columns = dict.fromkeys(["step", *(name for row in self.rows for name in row)])
        self.written = 0  # rows in the file as they should be; 0 asks for a new file

    @property
    def name(self) -> str:
        return "csv"

    @property
    def version(self) -> int:
        return 0

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The run folder has config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if not self.rows or int(self.rows[-1]["step"]) != step:
            self.rows.append({"step": step})
        if self.written == len(self.rows) or not self.columns.keys() >= metrics.keys():
            self.written = 0
        self.rows[-1] = {**metrics, **self.rows[-1]}
        self.columns |= dict.fromkeys(metrics)

    @rank_zero_only
    def save(self) -> None:
        self._write(len(self.rows) - 1)  # the last row may still grow

    @rank_zero_only
    def finalize(self, status: str) -> None:
        self._write(len(self.rows))

    def _write(self, count: int) -> None:
        path, written = self.folder.metrics, self.written
        if count <= written:
            return
        self.written = 0  # if this fails, the next time starts afresh
        if not written:
            write_text(
                path, self._lines([{name: name for name in self.columns}, *self.rows[:count]])
            )
        else:
            try:
                with path.open("ab") as file:
                    file.write(self._lines(self.rows[written:count]).encode())
            except OSError as error:
                raise UserError(f"Cannot write {path}: {error.strerror}.") from error
        self.written = count

    def _lines(self, rows: Iterable[Mapping[str, Any]]) -> str:
        text = io.StringIO()
        # The default line ending, with which a carriage return in a class name gets quoted.
        csv.DictWriter(text, list(self.columns)).writerows(rows)
        return text.getvalue()
