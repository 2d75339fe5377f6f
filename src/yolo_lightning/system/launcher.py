"""What the program that started this process says about its peers and its cores."""

import os
from typing import NamedTuple

import psutil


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
