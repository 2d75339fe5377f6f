"""Timing a command or a function, and printing it beside its baseline."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    gigabytes: float | None = None  # the peak of the largest process
    cpu_seconds: float = 0  # of all cores together


def python(*arguments: object, status: int = 0) -> Cost:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL if status else None}
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], **quiet)
    _, ended, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ended)
    if process.returncode != status:
        sys.exit(f"{arguments} ended with status {process.returncode}.")
    seconds = time.perf_counter() - began
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime)


def command(name: str, *settings: object, status: int = 0) -> Cost:
    return python("-m", f"yolo_lightning.{name}", *settings, status=status)


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def show(what: str, ours: Cost, baseline: str, seconds: float) -> None:
    memory = "" if ours.gigabytes is None else f"{ours.gigabytes:5.2f} GB"
    print(
        f"{what:<34}{ours.seconds:8.3f} s {memory:>8}   {baseline:<22}{seconds:8.3f} s  "
        f"{seconds / ours.seconds:5.2f}×",
        flush=True,
    )
