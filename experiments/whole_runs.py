"""A `vpntk` command in a process of its own, as a user's first run of it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import NamedTuple

from vpntk_jax import InputError


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: int

    def columns(self) -> dict[str, float]:
        return dict(zip(("seconds", "CPU seconds", "peak MB"), self, strict=True))


def first_cores(count: int) -> list[int]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < count:
        raise InputError(f"this needs {count} cores, and may use only {len(cores)}")
    return cores[:count]


def measure(arguments: Sequence[str], cores: Sequence[int] = ()) -> Usage:
    """With an empty cache of compiled programs, so that no run gains from an earlier one."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))] if cores else []
    command = [*pinned, sys.executable, "-m", "vpntk_jax", *arguments]
    with tempfile.TemporaryDirectory() as cache:
        own = {"JAX_COMPILATION_CACHE_DIR": cache}
        start = time.perf_counter()
        with subprocess.Popen(command, env=os.environ | own) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)
