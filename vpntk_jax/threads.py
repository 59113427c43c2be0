"""Keeps every core busy with independent jobs, whose results still come in order."""

import collections
import concurrent.futures
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import jax

Batch = TypeVar("Batch")
Result = TypeVar("Result")

_MOST_BATCHES = 4  # Each needs its own buffers.


def in_threads(
    jobs: Iterable[Callable[[], Result]], most_threads: int = 8, jobs_a_task: int = 4
) -> Iterator[Result]:
    """Each job's result in order, with only a few jobs taken ahead."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads, jobs = min(cores or 1, most_threads), iter(jobs)
    if threads == 1:
        yield from (job() for job in jobs)
        return
    coming: collections.deque[concurrent.futures.Future[list[Result]]] = collections.deque()
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        while task := list(itertools.islice(jobs, jobs_a_task)):
            coming.append(pool.submit(_run_all, task))
            if len(coming) > threads:
                yield from coming.popleft().result()
        while coming:
            yield from coming.popleft().result()


def overlapped(compute: Callable[[Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
    """`map`, with several batches under way on a CPU, where one small program leaves cores idle.

    The first runs alone and in the caller's thread, so a program is compiled and checked once,
    before any other batch. Several devices must get their programs in one order, so they take
    no threads.
    """
    batches = iter(batches)
    yield from map(compute, itertools.islice(batches, 1))
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        yield from map(compute, batches)
        return

    def finished(batch: Batch) -> Result:
        return jax.block_until_ready(compute(batch))

    yield from in_threads((functools.partial(finished, b) for b in batches), _MOST_BATCHES, 1)


def _run_all(jobs: list[Callable[[], Result]]) -> list[Result]:
    return [job() for job in jobs]
