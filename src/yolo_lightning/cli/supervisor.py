"""Starting a job's processes, passing signals on, and naming the cause when one of them fails.

Lightning's own DDP launcher runs the whole command again in each process, sweep and all. These
processes get one resolved job instead, and torchrun's environment. They end with the job, so a
sweep's memory does not grow.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from yolo_lightning.cli.layout import Layout
from yolo_lightning.cli.rank import Task
from yolo_lightning.cli.sweep import Sweep
from yolo_lightning.errors import DivergedError, Stopped, UserError
from yolo_lightning.system.signals import StopRequest, handle_signals

GRACE_SECONDS = 10  # for the others to end by themselves once a process has failed

# Apart from the terminal, the processes hear of a Ctrl-C only from here, and all alike.
_APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


def supervise(task: Task, layout: Layout, sweep: Sweep | None = None) -> None:
    request = StopRequest()
    if not sweep or sweep.owner != os.getpid():  # otherwise the sweep's own handler is listening
        handle_signals(request)

    def stop_signal() -> int:
        return request.signal or (sweep.stop_signal() if sweep else 0)

    with (
        sweep.slot(layout.slots) if sweep else nullcontext(0) as slot,
        tempfile.TemporaryDirectory(prefix="yolo_lightning-") as place,
    ):
        mailbox = Path(place)
        (mailbox / "task.json").write_text(json.dumps(asdict(task)), "utf-8")
        command = [sys.executable, "-m", "yolo_lightning.cli.rank", place]
        shared = sweep.environment() if sweep else dict(os.environ)
        shared["PYTHONPATH"] = os.pathsep.join(sys.path)  # where the user's own parts were found
        processes = [
            subprocess.Popen([*command, str(index), str(os.getpid())], env=env, **_APART)
            for index, env in enumerate(layout.environments(slot, shared))
        ]
        try:
            statuses = _wait(processes, mailbox, stop_signal)
        except (SystemExit, Exception):  # from a cluster launcher's handler, as time runs out
            _wait(processes, mailbox, lambda: signal.SIGTERM)
            raise
        finally:
            for process in processes:
                process.kill()
                process.wait()
        if any(statuses):
            raise _cause(statuses, mailbox, stop_signal())


def _wait(
    processes: list[subprocess.Popen[bytes]], mailbox: Path, stop_signal: Callable[[], int]
) -> list[int | None]:
    """The exit statuses; None for a process that outlived a failed one."""
    deadline = float("inf")
    while None in (statuses := [process.poll() for process in processes]):
        if stop_signal():
            (mailbox / "stop").touch()
        if any(statuses):
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        if time.monotonic() > deadline:
            break
        time.sleep(0.1)
    return statuses


def _cause(statuses: list[int | None], mailbox: Path, stop_signal: int) -> BaseException:
    """When one process fails the others do too, with errors that only distract."""
    reports = [json.loads(path.read_bytes()) for path in sorted(mailbox.glob("error-*"))]
    for report in reports:
        if report["kind"] != "crash":
            return (DivergedError if report["kind"] == "diverged" else UserError)(report["text"])
    if stop_signal or 128 + signal.SIGTERM in statuses:
        return Stopped(stop_signal or signal.SIGTERM)
    for index, status in enumerate(statuses):
        if status is not None and status < 0:
            name = signal.Signals(-status).name
            hint = ", perhaps for lack of memory" if name == "SIGKILL" else ""
            return UserError(f"The process of rank {index} died of {name}{hint}.")
    first = min(reports, key=lambda report: report["time"], default=None)
    return UserError(first["text"] if first else f"The processes ended with {statuses}.")
