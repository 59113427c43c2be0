"""Features that a user brings, in an .npz file or an array."""

import os
import pathlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vpntk_jax.data.base import Rows
from vpntk_jax.data.classes import label_names
from vpntk_jax.data.npz import Npz
from vpntk_jax.data.sources import Data
from vpntk_jax.errors import InputError

MAX_FEATURES = 16_384


class FeatureTable(NamedTuple):
    names: Sequence[str]
    labels: Sequence[str | None]
    features: Float[np.ndarray, "example feature"]
    persons: Sequence[str | None] | None = None
    classes: None = None

    def subset(self, rows: Rows) -> "FeatureTable":
        names, labels = [self.names[row] for row in rows], [self.labels[row] for row in rows]
        persons = self.persons and [self.persons[row] for row in rows]
        return FeatureTable(names, labels, self.features[rows], persons)

    def check(self) -> None:
        """As for images, but a table was checked when it was opened."""


def open_features(
    data: Data, label_key: str | None = None, person_key: str | None = None
) -> FeatureTable | None:
    """The features in `data`, or None if it is not an .npz with `features` or a 2-D array."""
    if isinstance(data, tuple | list) and len(data) == 2 and getattr(data[0], "ndim", 0) == 2:
        return _table(np.asarray(data[0]), data[1], "the features")
    if not isinstance(data, str | os.PathLike):
        return None
    path = pathlib.Path(data)
    if not (path.suffix.lower() == ".npz" and path.is_file() and "features" in (file := Npz(path))):
        return None
    table = _table(file.whole("features"), file.labels(label_key), f"the features in {path}")
    persons = label_names(file.whole(person_key), len(table.names)) if person_key else None
    return table._replace(persons=persons)


def _table(features: np.ndarray, labels: np.ndarray | None, title: str) -> FeatureTable:
    if features.ndim != 2 or 0 in features.shape or features.dtype.kind not in "buif":
        raise InputError(
            f"{title} must be numbers of shape (examples, features), not {features.dtype} of "
            f"shape {features.shape}"
        )
    if features.shape[1] > MAX_FEATURES:
        raise InputError(f"{title} are {features.shape[1]:,} wide; the limit is {MAX_FEATURES:,}")
    bad = np.flatnonzero(~np.isfinite(features).all(axis=1))
    if bad.size:
        raise InputError(f"{title} hold NaN or infinite values, first in row {bad[0]}")
    names = [str(row) for row in range(len(features))]
    return FeatureTable(names, label_names(labels, len(features)), features)
