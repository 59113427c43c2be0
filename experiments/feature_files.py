"""Features of public benchmark data, as the experiments hold them."""

import pathlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vpntk_jax import Dataset, PublicData


class Labelled(NamedTuple):
    features: np.ndarray
    labels: np.ndarray

    def shuffled_split(self, count: int, seed: int) -> tuple["Labelled", "Labelled"]:
        """`count` random rows, and the rest."""
        order = np.random.default_rng(seed).permutation(len(self.labels))
        first, rest = (Labelled(*(a[rows] for a in self)) for rows in np.split(order, [count]))
        return first, rest

    def as_sensitive(self) -> Dataset:
        return Dataset(*self, classes=[str(label) for label in range(self.labels.max() + 1)])


def read_features(
    path: str | pathlib.Path, classes: Sequence[str] | None = None
) -> tuple[Labelled, tuple[str, ...]]:
    """A file of `experiments.extract_features` or of `vpntk features`, and its classes."""
    data = PublicData(path, classes=classes)
    return Labelled(data.features(), data.labels), data.classes
