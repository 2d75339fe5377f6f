"""How many processes a job gets, and which devices and cores are theirs."""

import os
import socket
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from yolo_lightning.errors import UserError
from yolo_lightning.system.components import Config
from yolo_lightning.system.launcher import CORES_VARIABLE, usable_cores


@dataclass(frozen=True)
class Layout:
    processes: int  # on this node
    nodes: int
    slots: int  # jobs that run at once
    gpus: tuple[str, ...] = ()  # to share among the slots

    @classmethod
    def of(cls, config: Config, side_by_side: int = 1) -> "Layout":
        trainer = config["trainer"]
        devices, nodes = trainer["devices"], trainer["num_nodes"]
        if not isinstance(nodes, int) or nodes < 1:
            raise UserError(f"trainer.num_nodes should be 1 or more (got {nodes!r}).")
        if devices in ("auto", -1):
            devices = len(_gpus(trainer)) or 1
        processes = len(devices) if isinstance(devices, list) else devices
        if not isinstance(processes, int) or processes < 1:
            raise UserError(f"trainer.devices should be a count, a list or auto (got {devices!r}).")
        if side_by_side == 1:
            return cls(processes, nodes, 1)
        if isinstance(devices, list):
            raise UserError(
                "Jobs side by side need trainer.devices as a count. "
                "CUDA_VISIBLE_DEVICES chooses the GPUs that they share."
            )
        gpus = _gpus(trainer)
        room = max(1, (len(gpus) or usable_cores()) // processes)
        wanted = room if side_by_side < 1 else side_by_side
        return cls(processes, nodes, min(wanted, room) if gpus else wanted, gpus)

    @property
    def world_size(self) -> int:
        return self.processes * self.nodes

    @property
    def node_rank(self) -> int:
        return int(os.environ.get("NODE_RANK", 0)) if self.nodes > 1 else 0

    def environments(self, slot: int, base: Mapping[str, str] = os.environ) -> list[dict[str, str]]:
        """The environment of each process of the job that holds `slot`."""
        cores = str(max(1, usable_cores() // (self.processes * self.slots)))
        shared = {**base, CORES_VARIABLE: cores}
        if self.processes * self.slots > 1:
            shared.setdefault("OMP_NUM_THREADS", cores)
        if self.gpus:
            mine = self.gpus[slot * self.processes :][: self.processes]
            shared["CUDA_VISIBLE_DEVICES"] = ",".join(mine)
        if self.world_size == 1:
            return [shared]
        if self.nodes == 1:
            shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(_free_port())}
            if sys.platform == "linux":
                shared.setdefault("GLOO_SOCKET_IFNAME", "lo")
        elif not shared.keys() >= {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"}:
            raise UserError(
                "trainer.num_nodes > 1 needs torchrun, srun, or the environment variables "
                "MASTER_ADDR, MASTER_PORT and NODE_RANK on each node."
            )
        shared |= {
            "WORLD_SIZE": str(self.world_size),
            "LOCAL_WORLD_SIZE": str(self.processes),
            "GROUP_RANK": str(self.node_rank),
        }
        first = self.node_rank * self.processes
        return [
            shared | {"RANK": str(first + local), "LOCAL_RANK": str(local)}
            for local in range(self.processes)
        ]


def _gpus(trainer: Config) -> tuple[str, ...]:
    if trainer["accelerator"] == "cpu":
        return ()
    import torch

    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(visible.split(",")[:count] if visible else map(str, range(count)))


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
