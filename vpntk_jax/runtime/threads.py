"""Keeps every core busy with independent jobs, whose results still come in order."""

import collections
import concurrent.futures
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Result = TypeVar("Result")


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


def _run_all(jobs: list[Callable[[], Result]]) -> list[Result]:
    return [job() for job in jobs]
