"""Sensitive examples, with their public classes and their persons."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vpntk_jax.boundary.examples import PrivateData, private_data
from vpntk_jax.data.labels.classes import label_names, split_names
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources.features import FeatureTable, open_source
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.errors import InputError
from vpntk_jax.privacy.dossier import identified_by

__all__ = ["Data", "Dataset", "Reading", "open_dataset"]


class Dataset:
    """What a release or a classifier is made from. Nothing is decoded until then.

    Args:
      images: count × height × width (× channels); or for a classifier, count × features.
      labels: one for each: a class's name, or its index in `classes`. With `multi_label=True`,
        a row of 0 and 1. Without labels, all images are one class.
      classes: the public list of classes. It is published, so type it: do not take it from the
        labels.
      persons: each example's person, for a guarantee that covers whole persons.
      **reading: how to read arrays, such as `value_range`; see docs/data.md.
    """

    examples: PrivateData  # For the core's own jobs.
    identified_by: str | None  # How the dossier says that persons were named.

    def __init__(
        self,
        images: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        classes: Sequence[str] | None = None,
        persons: ArrayLike | None = None,
        **reading: Any,
    ):
        source = open_source((images, _named(labels, classes)), **reading)  # type: ignore[arg-type]
        if persons is not None:
            if reading.get("unit") == "image":
                raise InputError('unit="image" does not go with persons')
            if np.shape(persons) != (len(source.names),):
                raise InputError(
                    f"persons must be one for each of {len(source.names)} examples, not of shape "
                    f"{np.shape(persons)}"
                )
            column = label_names(np.asarray(persons), len(source.names))
            source = (
                source._replace(persons=column)
                if isinstance(source, FeatureTable)
                else dataclasses.replace(source, persons=column)
            )
        self.examples = private_data(source, classes, None, None, unlabelled=True)
        self.identified_by = None if persons is None else "By ids that a program gave"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.examples.classes.names

    @property
    def multi_label(self) -> bool:
        return self.examples.classes.multi_label

    @property
    def preparation(self) -> Preparation:
        """How its images become pixels."""
        return self.examples.source.preparation

    @property
    def unit(self) -> str:
        """What the guarantee will cover: "image" or "person"."""
        return self.examples.unit

    def __repr__(self) -> str:
        return f"Dataset(classes={self.classes}, unit={self.unit!r})"


def open_dataset(
    data: Data,
    *,
    classes: Sequence[str] | None = None,
    person_column: str | None = None,
    person_pattern: str | None = None,
    held_out_from: Dataset | None = None,
    **reading: Unpack[Reading],
) -> Dataset:
    """A `Dataset` from files, which are read as the commands read them.

    Args:
      data: a folder, an archive, parquet files, an .npz file, "tfds:NAME" or a pair of arrays.
      classes: the public list of classes.
      person_column: protects whole persons, named by this column, DICOM tag or array.
      person_pattern: the same, named by the first group of this regular expression in file names.
      held_out_from: the training data, if these are its test examples. They get its classes and
        its preparation, and of data with splits, the test split.
      **reading: how to read `data`; see docs/data.md.
    """
    wanted: Any = classes
    if held_out_from is not None:
        wanted = held_out_from.examples.classes
        reading["preparation"] = held_out_from.preparation
    split = "test" if held_out_from else "train"
    source = open_source(data, person_column, split, person_pattern=person_pattern, **reading)
    dataset = object.__new__(Dataset)
    dataset.examples = private_data(source, wanted, person_column, person_pattern, unlabelled=True)
    dataset.identified_by = identified_by(person_column, person_pattern)
    return dataset


def _named(labels: ArrayLike | None, classes: Sequence[str] | None) -> np.ndarray | None:
    """Whole numbers are places in the list of classes, unless that holds numbers itself."""
    if labels is None:
        return None
    labels, names = np.asarray(labels), split_names(classes)
    is_numbered = not names or any(name.lstrip("+-").isdigit() for name in names)
    if is_numbered or labels.dtype.kind not in "iu" or labels.shape[1:] not in ((), (1,)):
        return labels
    if labels.max(initial=0) >= len(names):
        raise InputError(f"label {labels.max()} is no index of one of the {len(names)} classes")
    return np.array([*names, None], object)[np.maximum(labels.astype(np.int64), -1)]
