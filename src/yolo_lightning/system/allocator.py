"""Tuning the C library's memory allocator."""

import ctypes
import platform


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
