"""All tuning for a CPU answers to one switch: VPNTK_CPU_TUNING=0 leaves XLA and glibc as they are.

It covers the forms in `convolutions`, the batches that `devices.overlapped` runs at once, and the
settings below. Those change the whole process, so only binaries make them.
"""

import ctypes
import functools
import os
import pathlib
import platform
import threading
import time

SWITCH = "VPNTK_CPU_TUNING"

BATCH_VALUES = 2**18  # Pixels or features. A CPU is fastest while a batch stays in its cache.
BATCHES_AT_ONCE = 4  # Each needs its own buffers.

_SECONDS_BETWEEN_LOOKS = 0.2


def is_tuned() -> bool:
    """This starts JAX's backend, so hosts must have joined before."""
    import jax  # Not at the top, so that --help does not wait for it.

    return _is_switched_on() and jax.default_backend() == "cpu"


def let_blas_threads_sleep() -> None:
    """Idle, they would spin on the cores that XLA needs. Call this before NumPy is imported."""
    if _is_switched_on():
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")


def _is_switched_on() -> bool:
    return os.environ.get(SWITCH, "").lower() not in ("0", "false", "no", "off")


@functools.cache
def keep_freed_memory() -> None:
    """Stops glibc from handing XLA's buffers back after every step, only to fault them in again.

    That takes a third of a step on a CPU. Call this before JAX's first computation.
    """
    if not (_is_switched_on() and platform.libc_ver()[0] == "glibc"):
        return
    libc = ctypes.CDLL(None)
    trim_threshold, mmap_max, arena_max = -1, -4, -8  # From malloc.h.
    # Before the backend starts its threads: an arena of their own could keep no more than 64 MB.
    libc.mallopt(arena_max, 1)
    if is_tuned():
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0)):
            libc.mallopt(option, value)
        threading.Thread(target=_trim_at_each_new_peak, args=[libc], daemon=True).start()


def _trim_at_each_new_peak(libc: ctypes.CDLL) -> None:
    """glibc pads an aligned request, so a freed buffer is often too small for the next of its
    size, and such holes add up: a sixth of a short release's memory. Steady work sets no new
    peak, and pays nothing."""
    peak = 0
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        if (now := _resident_pages()) > peak:
            peak = now
            libc.malloc_trim(0)


def _resident_pages() -> int:
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1])
