"""Several passes over images, with what is dear to compute kept in memory if it fits.

Neither what is kept nor the order of the rows changes what any row contributes.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np

from vpntk_jax.embedding.viewer import Viewer
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.privacy.rows import Rows
from vpntk_jax.runtime.devices import overlapped
from vpntk_jax.runtime.progress import progress

HELD_BYTES = 2**30
_SORTED_BYTES = 2**25

# From a progress bar's title to every row once, in batches of one shape.
Pass = Callable[[str], Iterable[Rows]]


def by_class(batches: Iterator[Rows]) -> Iterator[Rows]:
    """Sorts stretches of rows, since a batch of one class touches only that class's sums, which
    halves their cost. Padding stays last."""
    for first in batches:
        some = [first, *itertools.islice(batches, _SORTED_BYTES // first.columns["pixels"].nbytes)]
        rows = gathered(some, sum(map(len, some)))
        order = np.lexsort([*np.atleast_2d(rows.labels.T), rows.weights == 0])
        yield from rows.batches(len(first), order)


def viewed_passes(viewer: Viewer, pixels: Pass, count: int) -> Pass:
    """With a column for each view. The backbone runs once, if its results for `count` rows fit."""
    held: list[Rows] = []

    def staged(title: str) -> Iterator[Rows]:
        kept = []
        for rows in overlapped(viewer.staged, pixels(title)):
            size = sum(column.nbytes for column in rows.columns.values()) / len(rows) * count
            kept += [rows] if viewer.stages and size <= HELD_BYTES else []
            yield rows
        held.extend(kept)

    return lambda title: map(
        viewer.viewed, progress(held, title, len(held)) if held else staged(title)
    )


def features_of(program: RowProgram, batches: Iterable[Rows], count: int) -> Rows:
    """The first `count` rows, with the program's results in place of their pixels."""
    return gathered(overlapped(lambda rows: rows.through(program, "pixels"), batches), count)


def gathered(batches: Iterable[Rows], count: int) -> Rows:
    """The first `count` rows, which leaves out the padding, with no second copy on the way."""
    whole, start = None, 0
    for rows in batches:
        part = jax.device_get((rows.units, rows.weights, dict(rows.columns)))
        whole = whole or jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), x.dtype), part)
        for target, values in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
            target[start : start + len(rows)] = values[: count - start]
        start += len(rows)
    return Rows(rows.unit, *whole)  # type: ignore[misc]
