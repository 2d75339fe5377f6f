"""`metrics.csv`. Lightning's own CSV logger erases the file when a run is resumed."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from lightning.pytorch.loggers import Logger

from yolo_lightning.errors import UserError
from yolo_lightning.system.files import write_text
from yolo_lightning.system.run_folder import RunFolder


class CsvLogger(Logger):
    """One row a logged step. Rows past `resumed_step` are from work that was lost, and go."""

    def __init__(self, folder: RunFolder, resumed_step: int) -> None:
        super().__init__()
        self.path = folder.metrics
        self.rows: list[dict[str, Any]] = [
            row for row in folder.read_metrics() if int(row["step"]) <= resumed_step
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

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if not self.rows or int(self.rows[-1]["step"]) != step:
            self.save()
            self.rows.append({"step": step})
        if self.written == len(self.rows) or not self.columns.keys() >= metrics.keys():
            self.written = 0
        self.rows[-1] = {**metrics, **self.rows[-1]}
        self.columns |= dict.fromkeys(metrics)

    def save(self) -> None:
        if self.written == len(self.rows):
            return
        if not self.written:
            write_text(self.path, self._lines([{name: name for name in self.columns}, *self.rows]))
        else:
            try:
                with self.path.open("ab") as file:
                    file.write(self._lines(self.rows[self.written :]).encode())
            except OSError as error:
                self.written = 0
                raise UserError(f"Cannot write {self.path}: {error.strerror}.") from error
        self.written = len(self.rows)

    def _lines(self, rows: Iterable[Mapping[str, Any]]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, list(self.columns), lineterminator="\n").writerows(rows)
        return text.getvalue()
