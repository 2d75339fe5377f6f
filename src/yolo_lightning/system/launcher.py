"""What the program that started this process says about its peers and its cores."""

import os
import sys
from typing import NamedTuple, NoReturn

import psutil

CORES_VARIABLE = "YOLO_LIGHTNING_CORES"  # set by our supervisor, which knows of other jobs too


class Launcher(NamedTuple):
    name: str
    rank: int
    world_size: int
    nodes: int

    @classmethod
    def detect(cls) -> "Launcher | None":
        """torchrun, srun with several tasks, or our supervisor, which sets torchrun's variables."""
        env = os.environ
        if "RANK" in env and "LOCAL_WORLD_SIZE" in env:
            size = int(env["WORLD_SIZE"])
            return cls("torchrun", int(env["RANK"]), size, size // int(env["LOCAL_WORLD_SIZE"]))
        # A batch script and an interactive shell have SLURM's variables too, but are not a step.
        if int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            size, nodes = int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_STEP_NUM_NODES"])
            return cls("slurm", int(env["SLURM_PROCID"]), size, nodes)
        return None


def usable_cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    physical = psutil.cpu_count(logical=False) or 1
    return min(usable or physical, physical)


def own_cores(local_processes: int = 1) -> int:
    """This process's share, when that many of one job run on this machine."""
    if CORES_VARIABLE in os.environ:
        return int(os.environ[CORES_VARIABLE])
    launcher = Launcher.detect()
    if launcher and launcher.name == "slurm" and "SLURM_CPUS_PER_TASK" in os.environ:
        return int(os.environ["SLURM_CPUS_PER_TASK"])
    return max(1, usable_cores() // local_processes)


def exit_now(status: str | int) -> NoReturn:
    """`sys.exit` for one of several processes.

    At an ordinary exit Lightning destroys NCCL's process group. That waits for the other processes,
    which are waiting for this one.
    """
    if isinstance(status, str):
        print(status, file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1 if isinstance(status, str) else status)


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
