"""What a sweep adds to its jobs: asking them all to stop, sharing devices, and how the whole ends.

The jobs may run on other machines, and long after the command has gone. So all that they share with
it is a hidden folder inside the sweep's own, and they do without it if it is not there.
"""

import os
import secrets
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from filelock import FileLock, Timeout
from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf import DictConfig

from yolo_lightning.cli.job_names import register_job_names
from yolo_lightning.cli.resuming import has_format1_hold_out
from yolo_lightning.errors import Stopped, UserError
from yolo_lightning.system.launcher import is_alive
from yolo_lightning.system.run_folder import RunFolder, validation_score
from yolo_lightning.system.signals import StopRequest, handle_signals


@dataclass(frozen=True)
class Sweep:
    """Each job gets a copy."""

    folder: Path
    notes: Path
    owner: int | None  # the command's process, if the jobs run on its machine
    threads: dict[str, str]  # the command's OMP_NUM_THREADS and the like
    format1_hold_out: bool = False  # whether earlier jobs in the folder have it

    def stop_signal(self) -> int:
        if self.owner and not is_alive(self.owner):
            return signal.SIGTERM
        return next((int(path.name[5:]) for path in self.notes.glob("stop-*")), 0)

    def note(self, name: str, text: str = "") -> None:
        with suppress(OSError):
            (self.notes / name).write_bytes(os.fsencode(text))

    def environment(self) -> dict[str, str]:
        """For a job's processes, without the limits on threads that joblib sets for its workers."""
        if self.owner is None:
            return dict(os.environ)
        return {k: v for k, v in os.environ.items() if not _is_thread_limit(k)} | self.threads

    @contextmanager
    def slot(self, slots: int) -> Iterator[int]:
        """Wait for one of `slots` places that no other job holds."""
        if self.owner is None:  # the cluster's scheduler shares out the devices
            yield 0
            return
        while not (number := self.stop_signal()):
            for index in range(slots):
                try:
                    held = FileLock(self.notes / f"slot-{index}").acquire(blocking=False)
                except Timeout:
                    continue
                with held:
                    yield index
                return
            time.sleep(0.2)
        raise Stopped(number)


def run_sweep(
    hydra: Hydra,
    command: str,
    config_name: str,
    task: Callable[..., dict[str, Any]],
    overrides: list[str],
    typed: Sequence[str],
) -> dict[str, Any]:
    """Fails unless every job ran to an end."""
    register_job_names(overrides)
    settings = hydra.compose_config(config_name, overrides, RunMode.MULTIRUN).hydra
    folder = Path(settings.sweep.dir).absolute()
    here = settings.launcher._target_.endswith(("BasicLauncher", "JoblibLauncher"))
    threads = {key: value for key, value in os.environ.items() if _is_thread_limit(key)}
    earlier = (RunFolder(path.parent).read_config() for path in folder.glob("*/config.yaml"))
    old = any("invocation" in config and has_format1_hold_out(config) for config in earlier)
    sweep = Sweep(
        folder, folder / f".{secrets.token_hex(4)}", os.getpid() if here else None, threads, old
    )
    request = StopRequest()

    def ask_to_stop(number: int, frame: FrameType | None) -> None:
        request(number, frame)
        sweep.note(f"stop-{number}")

    def job(config: DictConfig) -> float:
        """The validation score, for sweepers that search. A job without one is the worst."""
        results = task(config, sweep)
        return validation_score(results)[1] or 0.0

    kept = [each for each in typed if not each.startswith("hydra.sweep.dir=")]
    again = shlex.join(
        ["python", "-m", f"yolo_lightning.{command}", *kept, f"hydra.sweep.dir={folder}"]
    )
    handle_signals(ask_to_stop)
    sweep.notes.mkdir(parents=True)
    try:
        hydra.multirun(config_name, job, overrides)
        jobs = [RunFolder(Path(os.fsdecode(n.read_bytes()))) for n in sweep.notes.glob("job-*")]
        failed = {path.name.removeprefix("failed-") for path in sweep.notes.glob("failed-*")}
    except Exception as error:
        if not type(error).__module__.startswith("submitit"):
            raise
        raise UserError(f"{error}\nTo go on with the jobs that did not end:\n  {again}") from error
    finally:
        shutil.rmtree(sweep.notes, ignore_errors=True)
        with suppress(OSError):
            folder.rmdir()  # if the sweep was refused

    if request.signal:
        print(f"\nStopped. To continue:\n  {again}", file=sys.stderr)
        raise Stopped(request.signal)
    results = [each.read_results() | {"folder": each.path} for each in sorted(jobs, key=str)]
    if failed := failed | {each["folder"].name for each in results if "status" not in each}:
        raise UserError(
            f"These jobs failed: {', '.join(sorted(failed))}. To try them again:\n  {again}"
        )
    if command == "pretrain":
        print(f"The sweep is done: {folder}")
    else:
        report = shlex.quote(f"runs={folder}")
        print(
            f"The sweep is done. To compare its runs:\n  python -m yolo_lightning.report {report}"
        )
    return {"folder": folder, "runs": results}


def _is_thread_limit(variable: str) -> bool:
    return variable.endswith(("_NUM_THREADS", "_MAXIMUM_THREADS"))
