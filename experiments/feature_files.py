"""Feature files of public benchmark data, as the experiments read them."""

from typing import NamedTuple

import numpy as np

from vpntk_jax import InputError
from vpntk_jax.data.labels.classes import Classes, choose_classes
from vpntk_jax.data.sources.features import open_features


class Labelled(NamedTuple):
    features: np.ndarray
    labels: np.ndarray

    def shuffled_split(self, count: int, seed: int) -> tuple["Labelled", "Labelled"]:
        """`count` random rows, and the rest."""
        order = np.random.default_rng(seed).permutation(len(self.labels))
        first, rest = (Labelled(*(a[rows] for a in self)) for rows in np.split(order, [count]))
        return first, rest


def read_features(path: str, classes: Classes | None = None) -> tuple[Labelled, Classes]:
    table = open_features(path)
    if table is None:
        raise InputError(
            f"{path} is no .npz of features; make one with experiments.extract_features"
        )
    classes = classes or choose_classes(table.labels)
    return Labelled(table.features, classes.indices(table.labels)), classes
