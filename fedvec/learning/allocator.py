"""Keeps the C allocator from handing a training step's memory back to the system after every step."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Let this process hold up to 256 MB of freed heap for reuse. Does nothing without glibc.

    Each step frees and allocates the same large activations. By default their pages are unmapped and faulted
    in again each time, which can take a quarter of the step.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc accepts
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
