"""Tuning glibc's allocator. With another C library, these functions do nothing."""

import ctypes
import functools
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@functools.cache
def _load_glibc() -> ctypes.CDLL | None:
    # Without glibc, libc_ver scans the interpreter's executable, so it must not run on import.
    return ctypes.CDLL(None) if platform.libc_ver()[0] == 'glibc' else None


def set_malloc_thresholds() -> None:
    """Keep glibc from unmapping each freed large tensor, which causes page faults on reuse."""
    if glibc := _load_glibc():
        glibc.mallopt(_M_MMAP_THRESHOLD, 1 << 29)
        glibc.mallopt(_M_TRIM_THRESHOLD, 1 << 29)


def trim_heap() -> None:
    """Return free pages to the system. A thread cannot reuse those of another thread's arena."""
    if glibc := _load_glibc():
        glibc.malloc_trim(0)
