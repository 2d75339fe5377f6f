"""A temporary folder through which a command and the processes it starts keep in touch."""

import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from yolo_lightning.errors import Stopped

_VARIABLE = "YOLO_LIGHTNING_CONTROL"


class Control:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    @contextmanager
    def opened(cls) -> Iterator["Control"]:
        with tempfile.TemporaryDirectory(prefix=f"yolo_lightning-{os.getpid()}-") as path:
            os.environ[_VARIABLE] = path
            try:
                yield cls(Path(path))
            finally:
                del os.environ[_VARIABLE]

    @classmethod
    def current(cls) -> "Control":
        return cls(Path(os.environ[_VARIABLE]))

    @property
    def owner(self) -> int:
        """The process of the command that the user typed."""
        return int(self.path.name.split("-")[1])

    def relay_signals(self) -> None:
        """From now on SIGTERM and Ctrl-C ask every job to stop, and leave this process running."""
        heard = set()

        def ask(number: int, frame: Any) -> None:
            if number == signal.SIGINT and number in heard:
                raise Stopped(number)  # a second Ctrl-C does not wait
            heard.add(number)
            with suppress(OSError):
                (self.path / f"stop-{number}").touch()

        signal.signal(signal.SIGTERM, ask)
        signal.signal(signal.SIGINT, ask)

    def stop_signal(self) -> int:
        return next((int(path.name[5:]) for path in self.path.glob("stop-*")), 0)

    def note_failure(self, job: str) -> None:
        (self.path / f"failed-{job}").touch()

    def failures(self) -> list[str]:
        return sorted(path.name.removeprefix("failed-") for path in self.path.glob("failed-*"))

    def note_sweep(self, folder: Path) -> None:
        (self.path / "sweep").write_bytes(os.fsencode(folder))

    def sweep(self) -> Path | None:
        note = self.path / "sweep"
        return Path(os.fsdecode(note.read_bytes())) if note.exists() else None

    @contextmanager
    def slot(self, slots: int) -> Iterator[int]:
        """Wait for one of `slots` places that no other job holds."""
        while not (number := self.stop_signal()):
            for index in range(slots):
                try:
                    held = FileLock(self.path / f"slot-{index}").acquire(blocking=False)
                except Timeout:
                    continue
                with held:
                    yield index
                return
            time.sleep(0.2)
        raise Stopped(number)
