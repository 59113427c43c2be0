"""Sensitive rows, each with the unit that it belongs to and its weight within that unit."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

Columns = Mapping[str, Any]  # Arrays whose first axis is the row.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rows:
    """Made by `rows_of`. Every selection moves units, weights and columns together."""

    unit: str = dataclasses.field(metadata={"static": True})  # "image" or "person".
    units: Int[np.ndarray, "row"]
    weights: Float[np.ndarray, "row"]  # Applied after the clip; 0 for a row that adds nothing.
    columns: Columns

    def __len__(self) -> int:
        return len(self.units)

    @property
    def labels(self) -> np.ndarray:
        return self.columns["labels"]

    def with_columns(self, **columns: np.ndarray) -> "Rows":
        if any(len(column) != len(self) for column in columns.values()):
            raise RuntimeError(f"{', '.join(columns)} must have {len(self)} rows")
        return dataclasses.replace(self, columns={**self.columns, **columns})

    def scaled(self, factors: np.ndarray) -> "Rows":
        """Each factor, from 0 to 1, must depend on its own row and publishable values alone."""
        return dataclasses.replace(self, weights=self.weights * factors)

    def through(self, program: Callable[[Columns], Columns], *names: str) -> "Rows":
        """With the results of a `RowProgram` on the columns `names`, in place of those."""
        rest = {name: column for name, column in self.columns.items() if name not in names}
        results = program({name: self.columns[name] for name in names})
        return dataclasses.replace(self, columns=rest).with_columns(**results)

    def take(self, index: Int[np.ndarray, "taken"] | slice) -> "Rows":
        return jax.tree.map(lambda column: column[index], self)

    def batches(self, size: int, order: np.ndarray | None = None) -> Iterator["Rows"]:
        """Of one shape, so that one program serves all, and one at least, so that every host runs
        it. The last is padded with zeros whose weight is 0. Without `order` no other is a copy."""

        def padded(column: np.ndarray) -> np.ndarray:
            return np.pad(column, [(0, size - len(column))] + [(0, 0)] * (column.ndim - 1))

        for start in range(0, max(len(self), 1), size):
            part = slice(start, start + size)
            batch = self.take(part if order is None else order[part])
            yield batch if len(batch) == size else jax.tree.map(padded, batch)


def rows_of(
    labels: Int[np.ndarray, "row"] | Int[np.ndarray, "row class"] | Bool[np.ndarray, "row class"],
    persons: Sequence[str] | None = None,
    contents: Sequence[Hashable] | None = None,
    **columns: np.ndarray,
) -> Rows:
    """Shares a weight of 1 among a unit's rows: a person's, or else an image and its exact copies.

    The weights add up to 1 over all classes, so by the triangle inequality the unit moves a sum by
    no more than one clip. They depend on that unit's rows alone, so two persons never share a
    copy. A label of −1, or a multi-hot row with one, adds nothing.

    >>> rows_of(np.array([0, 0, 1, -1]), ["ann", "bo", "ann", "ann"]).weights
    array([0.5, 1. , 0.5, 0. ])
    >>> rows_of(np.array([0, 0, 1, 1]), ["ann", "ann", "ann", "bo"], "xxyx").weights
    array([0.25, 0.25, 0.5 , 1.  ])
    """
    used = (labels >= 0).all(axis=tuple(range(1, labels.ndim)))
    images = _numbered(range(len(labels)) if contents is None else contents)
    units = images if persons is None else _numbered(persons)
    copies = _numbered(map(tuple, np.stack([units, images], axis=1).tolist()))
    weights = _shared(_shared(np.asarray(used, np.float64), copies), units)
    rows = Rows("image" if persons is None else "person", units, weights, {})
    return rows.with_columns(labels=labels, **columns)


def _numbered(keys: Iterable[Hashable]) -> Int[np.ndarray, "row"]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _shared(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return weights / np.maximum(np.bincount(groups, weights), 1)[groups]
