"""Descriptors of images, saved for later runs. They are as sensitive as the images."""

import dataclasses
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from vpntk_jax.boundary.classifier.features import checked_features
from vpntk_jax.classifier.extractor import extractor_for
from vpntk_jax.data.checks.spending import before_spending
from vpntk_jax.data.labels.classes import classes_of, present
from vpntk_jax.data.labels.persons import persons_of
from vpntk_jax.data.sources.features import FeatureTable, open_source
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.errors import InputError
from vpntk_jax.files.features import save_features


def write_features(
    data: Data,
    path: pathlib.Path,
    choice: dict[str, Any],
    classes: Sequence[str] | None,
    person_column: str | None,
    person_pattern: str | None,
    **reading: Any,
) -> None:
    """`choice` holds the backbone's name, input size, weights and quality."""
    source = open_source(data, person_column, person_pattern=person_pattern, **reading)
    if isinstance(source, FeatureTable):
        raise InputError("the data holds features already; give images")
    chosen = classes_of(source, classes, unlabelled=True)
    persons = persons_of(source, person_column, person_pattern)
    extractor = extractor_for(source, **choice)
    extractor.keep(source)
    # `train` will see no pixels, so their checks and the row check are made here.
    before_spending(source, chosen, persons)
    wanted = np.zeros(len(source.names), np.int32)
    if chosen.multi_label:  # A multi-hot row has no way to say "unknown".
        wanted[~present(chosen.indices(source.labels))] = -1
    found, read, prior = checked_features(extractor, source, wanted)
    assert prior is not None
    (rows,) = np.nonzero(read >= 0)
    kept = dataclasses.replace(source, persons=persons).subset(rows)
    save_features(path, found[rows], kept, chosen, extractor, prior)
