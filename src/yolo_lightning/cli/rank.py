"""One process of a training job. The supervisor starts this module once for each device."""

import _thread
import json
import os
import signal
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from yolo_lightning.errors import DivergedError, Stopped, UserError
from yolo_lightning.system.allocator import keep_freed_memory
from yolo_lightning.system.components import Config
from yolo_lightning.system.launcher import exit_now, is_alive
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.system.signals import handle_signals, stop_at_once
from yolo_lightning.system.streams import unbreakable_output


@dataclass(frozen=True)
class Task:
    config: Config
    folder: str
    label: str = ""
    progress_bar: bool = True


def _main(mailbox: Path, index: str, supervisor: int) -> None:
    handle_signals(stop_at_once)
    threading.Thread(target=_listen, args=[mailbox, supervisor], daemon=True).start()
    keep_freed_memory()
    try:
        from yolo_lightning.workflows.training.run import train

        task = Task(**json.loads((mailbox / "task.json").read_bytes()))
        train(task.config, RunFolder(Path(task.folder)), task.label, task.progress_bar)
    except Stopped as stop:
        exit_now(stop.exit_status)
    except Exception as error:
        report = {"kind": "crash", "text": traceback.format_exc(), "time": time.time()}
        if isinstance(error, UserError):
            kind = "diverged" if isinstance(error, DivergedError) else "user"
            report |= {"kind": kind, "text": str(error)}
        (mailbox / f"error-{index}").write_text(json.dumps(report), "utf-8")
        exit_now(1)


def _listen(mailbox: Path, supervisor: int) -> None:
    """A request to stop is a file, because on Windows a signal from outside is a hard kill."""
    asked = False
    while is_alive(supervisor):
        if not asked and (asked := (mailbox / "stop").exists()):
            _thread.interrupt_main(signal.SIGTERM)
        time.sleep(0.1)
    os._exit(1)  # a command that is killed must not leave processes behind that go on writing


if __name__ == "__main__":
    with unbreakable_output():
        _main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
