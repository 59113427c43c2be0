"""Opens whatever a user names as data."""

import os
import pathlib
from collections.abc import Mapping
from typing import Unpack

import numpy as np

from vpntk_jax.data import arrays, celeba, folders, label_tables, tfds
from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.errors import InputError

Data = str | os.PathLike[str] | tuple[np.ndarray, np.ndarray | None]

_DIGITS = {"digits": False, "digits:train": False, "digits:test": True}
_TFDS = "tfds:"


def open_images(
    data: Data,
    person_column: str | None = None,
    usual_split: str = "train",
    **reading: Unpack[Reading],
) -> ImageSource:
    """Opens a folder, an .npz file, an (images, labels) pair, "tfds:NAME" or the digits.

    `usual_split` is taken from TFDS and CelebA if `reading` names none.
    """
    value_range, skip = reading.get("value_range"), reading.get("skip_unreadable", False)
    split = reading.get("split")
    if isinstance(data, tuple | list) and len(data) == 2:
        allow_only(reading, "arrays")
        return arrays.from_arrays(*data, value_range)
    if not isinstance(data, str | os.PathLike):
        raise InputError("data must be a folder, an .npz file or an (images, labels) pair")
    path = pathlib.Path(data)
    if isinstance(data, str) and data.startswith(_TFDS):
        allow_only(reading, "TFDS", "split", "label_key", "tfds_dir")
        return tfds.from_tfds(
            data.removeprefix(_TFDS),
            split=split or usual_split,
            folder=reading.get("tfds_dir"),
            label_key=reading.get("label_key"),
            person_key=person_column,
            skip_unreadable=skip,
        )
    if isinstance(data, str) and data in _DIGITS:
        allow_only(reading, "the digits")
        if path.exists():
            raise InputError(
                f"{data} is both built in and a path here; write ./{data} for the path"
            )
        return _digits(held_out=_DIGITS[data])
    if not os.fspath(data) or not path.exists():
        raise InputError(f"no such folder or file: {os.fspath(data)!r}")
    if not path.is_dir():
        if path.suffix.lower() != ".npz":
            raise InputError(f"{path} is neither a folder of images nor an .npz file")
        allow_only(reading, "an .npz file", "label_key")
        return arrays.from_npz(path, value_range, reading.get("label_key"), person_column)
    if table := reading.get("labels"):
        allow_only(reading, "a label table", "labels", "file_column", "label_column")
        return label_tables.from_table(
            path,
            pathlib.Path(table),
            file_column=reading.get("file_column"),
            label_column=reading.get("label_column"),
            person_column=person_column,
            skip_unreadable=skip,
        )
    if celeba.is_celeba(path):
        allow_only(reading, "CelebA", "task", "split")
        return celeba.from_celeba(
            path,
            task=reading.get("task"),
            split=split or usual_split,
            person_column=person_column,
            skip_unreadable=skip,
        )
    allow_only(reading, "class folders", "split")
    return folders.from_folder(folders.split_folder(path, split) if split else path, skip)


def allow_only(reading: Mapping[str, object], kind: str, *names: str) -> None:
    """An option that is silently ignored would spend a budget on the wrong data."""
    for name, value in reading.items():
        if name not in Reading.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        if value is not None and name not in (*names, "value_range", "skip_unreadable"):
            raise InputError(f"--{name} does not apply to {kind}")


def for_any_source(reading: Reading) -> Reading:
    """The options that carry over to a second source, such as public data."""
    return {
        "value_range": reading.get("value_range"),
        "skip_unreadable": reading.get("skip_unreadable", False),
    }


def _digits(held_out: bool) -> ImageSource:
    """scikit-learn's 1,797 digits (Alpaydin and Kaynak, UCI); every fifth is held out."""
    import sklearn.datasets  # Slow to import, and only the demo needs it.

    digits = sklearn.datasets.load_digits()
    chosen = (np.arange(len(digits.target)) % 5 == 0) == held_out
    return arrays.from_arrays(digits.images[chosen], digits.target[chosen], (0, 16))
