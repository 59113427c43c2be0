"""Tunes glibc's allocator for XLA. That changes the whole process, so only binaries do it."""

import ctypes
import functools
import pathlib
import platform
import threading
import time

_SECONDS_BETWEEN_LOOKS = 0.2


@functools.cache
def keep_freed_memory() -> None:
    """Stops glibc from handing XLA's buffers back after every step, only to fault them in again.

    That takes a third of a step on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # From malloc.h.
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            libc.mallopt(option, value)
        threading.Thread(target=_trim_at_each_new_peak, args=[libc], daemon=True).start()


def _trim_at_each_new_peak(libc: ctypes.CDLL) -> None:
    """glibc pads an aligned request, so a freed buffer is often too small for the next of its
    size, and such holes add up to gigabytes. Steady work sets no new peak, and pays nothing."""
    peak = 0
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        if (now := _resident_pages()) > peak:
            peak = now
            libc.malloc_trim(0)


def _resident_pages() -> int:
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1])
