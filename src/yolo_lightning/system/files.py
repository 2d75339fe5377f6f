"""Writing files so that a crash or a full disk never costs the previous version."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from yolo_lightning.errors import UserError
from yolo_lightning.system.names import MAX_NAME_BYTES, shortened

_FORMULA = ("=", "+", "-", "@", "\t", "\r")


class WriteError(UserError):
    """An output cannot be written, as on a full disk."""


@contextmanager
def writing(path: Path, remark: str = "") -> Iterator[None]:
    """Turn the system's errors, even as a library passes them on, into one that names `path`."""
    try:
        yield
    except (OSError, RuntimeError, WriteError) as error:
        # torch.save raises a RuntimeError of its own while it handles the system's error.
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):
            cause = cause.__cause__ or cause.__context__
        if not isinstance(cause, OSError):
            raise
        raise WriteError(f"Cannot write {path}: {cause.strerror or cause}.{remark}") from error


@contextmanager
def replacing(path: Path, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes `path`'s place only once it is whole and, with `sync`, on disk."""
    partial = path.with_name(f".{shortened(path.name, MAX_NAME_BYTES - len('..partial'))}.partial")
    kept = " The previous file is untouched." if os.path.isfile(path) else ""  # noqa: PTH113
    with writing(path, kept):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                if sync:
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """As UTF-8. The other bytes of a file's name become escapes, which JSON reads back."""
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell
            for cell in row
        ]
        for row in rows
    )
    write_text(path, text.getvalue())
