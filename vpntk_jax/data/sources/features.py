"""Features that a user brings, in an .npz file or an array."""

import json
import os
import pathlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from jaxtyping import Float

from vpntk_jax.data.base import ImageSource, Indices, Label, Reading, picked_columns
from vpntk_jax.data.labels.labelling import from_array
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.reading import LIST_OPTIONS, allow_only, is_multi_label
from vpntk_jax.data.sources.arrays import label_array
from vpntk_jax.data.sources.npz import Npz
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.errors import InputError

MAX_FEATURES = 16_384


class FeatureTable(NamedTuple):
    """Its fields mean what those of an `ImageSource` do."""

    names: Sequence[str]
    labels: Sequence[Label]
    features: Float[np.ndarray, "example feature"]
    persons: Sequence[str | None] | None = None
    classes: Sequence[str] | None = None
    reading: Reading = Reading()
    preparation: Preparation = Preparation()  # Of the images that the features came from.
    headings: Sequence[str] = ()
    origin: dict[str, Any] | None = None
    files: Sequence[str] | None = None
    patients: None = None
    groups: Sequence[str | None] | None = None
    person_candidates: Mapping[str, Sequence[str]] = {}

    @property
    def multi_label(self) -> bool:
        return is_multi_label(self.reading)

    @property
    def classes_typed(self) -> bool:
        return bool(self.classes and (self.origin or {}).get("classes_typed"))

    def subset(self, rows: Indices) -> "FeatureTable":
        return self._replace(features=self.features[rows], **picked_columns(self._asdict(), rows))

    def keep(self, *shapes: tuple[int, int]) -> None:
        """As for images, but a table is in memory already."""

    def check(self) -> None:
        """As for images, but a table was checked when it was opened."""


def open_source(
    data: Data,
    person_column: str | None = None,
    usual_split: str = "train",
    *,
    person_pattern: str | None = None,
    **reading: Unpack[Reading],
) -> ImageSource | FeatureTable:
    table = open_features(data, reading.get("label_key"), person_column, reading)
    return table or open_images(
        data, person_column, usual_split, person_pattern=person_pattern, **reading
    )


def open_features(
    data: Data,
    label_key: str | None = None,
    person_key: str | None = None,
    reading: Reading | None = None,
) -> FeatureTable | None:
    """The features in `data`, or None if it is not an .npz with `features` or a 2-D array."""
    reading = reading or {}
    if isinstance(data, tuple | list) and len(data) == 2 and getattr(data[0], "ndim", 0) == 2:
        allow_only(reading, "an array of features", *LIST_OPTIONS)
        table = _table(np.asarray(data[0]), "the features", reading)
        return table._replace(**from_array(label_array(data[1]), len(table.names), reading))
    if not isinstance(data, str | os.PathLike):
        return None
    path = pathlib.Path(data)
    if not (path.suffix.lower() == ".npz" and path.is_file() and "features" in (file := Npz(path))):
        return None
    table = _table(file.whole("features"), f"the features in {path}", reading)
    if "origin" in file:
        table = _with_origin(table, file)
        if (table.origin or {}).get("multi_label"):
            table = table._replace(reading=(reading := reading | {"multi_label": True}))
        per_person = "persons" in file and reading.get("unit") != "image"
        person_key = person_key or ("persons" if per_person else None)
    return table._replace(**file.columns(len(table.names), label_key, person_key, reading))


def _with_origin(table: FeatureTable, file: Npz) -> FeatureTable:
    """What `vpntk features` writes beside them: the backbone, the preparation and the files."""
    try:
        origin = json.loads(str(file.whole("origin")))
        preparation = Preparation.from_json(origin.get("preparation"))
    except (ValueError, AttributeError):
        return table  # A user's own array of that name.
    table = table._replace(origin=origin, preparation=preparation, classes=origin.get("classes"))
    if "files" not in file or file.layout("files")[0] != (len(table.names),):
        return table
    names = file.whole("files").astype(str).tolist()
    files = None if all(map(str.isdigit, names)) else [re.sub(r"#\d+$", "", n) for n in names]
    return table._replace(names=names, files=files)


def _table(features: np.ndarray, title: str, reading: Reading) -> FeatureTable:
    allow_only(reading, "features", "label_key", "group_column", *LIST_OPTIONS)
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
    return FeatureTable([str(row) for row in range(len(features))], (), features, reading=reading)
