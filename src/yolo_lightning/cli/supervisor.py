"""Starting a job's processes, passing signals on, and naming the cause when one of them fails.

Lightning's own DDP launcher runs the whole command again in each process, sweep and all. These
processes get one resolved job instead, and torchrun's environment. They end with the job, so a
sweep's memory does not grow.
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from yolo_lightning.cli.control import Control
from yolo_lightning.cli.layout import Layout
from yolo_lightning.cli.rank import Task
from yolo_lightning.errors import DivergedError, Stopped, UserError

GRACE_SECONDS = 10  # for the others to end by themselves once a process has failed


def supervise(task: Task, layout: Layout) -> None:
    control = Control.current()
    control.relay_signals()
    with control.slot(layout.slots) as slot, tempfile.TemporaryDirectory(dir=control.path) as place:
        mailbox = Path(place)
        (mailbox / "task.json").write_text(json.dumps(asdict(task)), "utf-8")
        command = [sys.executable, "-m", "yolo_lightning.cli.rank", place]
        # In a session of their own, they hear of a Ctrl-C only from here, and all alike.
        processes = [
            subprocess.Popen([*command, str(index)], env=env, start_new_session=True)
            for index, env in enumerate(layout.environments(slot))
        ]
        try:
            statuses = _wait(processes, control)
        finally:
            for process in processes:
                process.kill()
                process.wait()
        if any(statuses):
            raise _cause(statuses, mailbox, control.stop_signal())


def _wait(processes: list[subprocess.Popen[bytes]], control: Control) -> list[int | None]:
    """The exit statuses; None for a process that outlived a failed one."""
    deadline, asked = float("inf"), False
    while None in (statuses := [process.poll() for process in processes]):
        if control.stop_signal() and not asked:
            asked = True
            for process in processes:
                process.terminate()
        if any(statuses):
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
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
