"""What is fastest on the device at hand."""

import multiprocessing
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from yolo_lightning.system.launcher import own_cores


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has instructions for it: emulated, it is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return torch.float32


def has_onednn() -> bool:
    """On x86, the only kind of CPU on which the code for its kernels has been checked."""
    return torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


@contextmanager
def true_fp32() -> Iterator[None]:
    """Left alone, cuDNN computes fp32 convolutions in TF32, which has three decimal digits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


@contextmanager
def varying_shapes() -> Iterator[None]:
    """Keeps cuDNN from timing all its kernels anew for each shape of input."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def best_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is what oneDNN and cuDNN compute in. Apple's backend gains nothing from it."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def loader_workers(device: torch.device, local_processes: int = 1) -> int:
    """How many processes should prepare batches, out of this process's share of the cores."""
    if device.type == "cpu":
        return torch.get_num_threads() // 8  # every worker takes a core from the network
    # Not by the threads: launchers and clusters grant one, whatever there is.
    return max(1, min(own_cores(local_processes) - 1, 16))


def worker_start_method() -> str | None:
    """Linux's default, a fork server, would pickle the model and run the user's script again."""
    spawning = multiprocessing.get_start_method(allow_none=True) == "spawn"
    return "fork" if platform.system() == "Linux" and not spawning else None
