"""What is fastest on the device at hand."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from yolo_lightning.system.launcher import usable_cores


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


@contextmanager
def true_fp32() -> Iterator[None]:
    """Left alone, cuDNN computes fp32 convolutions in TF32, which has three decimal digits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def best_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is what oneDNN and cuDNN compute in. Apple's backend gains nothing from it."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def loader_workers(device: torch.device) -> int:
    """How many processes should prepare batches, out of this process's share of the cores."""
    cores = torch.get_num_threads()
    if device.type == "cpu":
        return cores // 8  # every worker takes a core from the network
    if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun grants one thread, whatever there is
        cores = usable_cores() // int(os.environ["LOCAL_WORLD_SIZE"])
    return max(1, min(cores - 1, 16))


def keep_freed_memory() -> None:
    """Tell glibc to reuse freed blocks instead of returning them to the system.

    Otherwise every step maps its large activations afresh, and the page faults cost about a third
    of a CPU's training time. This changes the whole process: only commands may call it.
    """
    if platform.libc_ver()[0] == "glibc":
        m_mxfast, m_trim_threshold, m_mmap_max = 1, -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mxfast, 0)  # or the slivers that alignment cuts off keep blocks apart
        libc.mallopt(m_mmap_max, 0)
        libc.mallopt(m_trim_threshold, -1)
