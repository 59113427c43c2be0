"""Opens whatever a user names as data."""

import os
import pathlib
from typing import Unpack

import numpy as np

from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.reading import (
    COLUMN_OPTIONS,
    FORMATS,
    LIST_OPTIONS,
    PIXEL_OPTIONS,
    allow_only,
    for_any_source,
)
from vpntk_jax.data.sources import archives, arrays, celeba, folders, layouts, own_tables, tfds
from vpntk_jax.data.sources.splits import look_like_splits, split_kind
from vpntk_jax.data.sources.trees import Tree, folder_tree
from vpntk_jax.errors import InputError, require_choice

__all__ = ["Data", "allow_only", "for_any_source", "open_images"]

Data = str | os.PathLike[str] | tuple[np.ndarray, np.ndarray | None]

_DIGITS = {"digits": False, "digits:train": False, "digits:test": True}
_TFDS = "tfds:"
_NAMED_FILES = ("split", "format", "file_column", "label_pattern", *COLUMN_OPTIONS)


def open_images(
    data: Data,
    person_column: str | None = None,
    usual_split: str = "train",
    *,
    person_pattern: str | None = None,
    **reading: Unpack[Reading],
) -> ImageSource:
    """Opens a folder, an archive, a file, an (images, labels) pair, "tfds:NAME" or the digits.

    `usual_split` is taken from TFDS, parquet, MedMNIST and CelebA if `reading` names none.
    `person_pattern` only keeps each person within one slice of parquet; `persons_of` names them.
    """

    def allow(kind: str, *names: str) -> None:
        allow_only(reading, kind, "unlabelled", *PIXEL_OPTIONS, *names)

    if isinstance(data, tuple | list) and len(data) == 2:
        allow("arrays", *LIST_OPTIONS)
        return arrays.from_arrays(*data, reading)
    if not isinstance(data, str | os.PathLike):
        raise InputError("data must be a folder, a file or an (images, labels) pair")
    path = pathlib.Path(data)
    if isinstance(data, str) and data.startswith(_TFDS):
        allow(
            "TFDS", "split", "label_key", "label_columns", "tfds_dir", "group_column", *LIST_OPTIONS
        )
        return tfds.from_tfds(data.removeprefix(_TFDS), person_column, usual_split, reading)
    if isinstance(data, str) and data in _DIGITS:
        allow("the digits")
        if path.exists():
            raise InputError(
                f"{data} is both built in and a path here; write ./{data} for the path"
            )
        return _digits(_DIGITS[data], reading)
    if not os.fspath(data) or not path.exists():
        raise InputError(f"no such folder or file: {os.fspath(data)!r}")
    if path.is_file() and path.suffix.lower() == ".npz":
        allow("an .npz file", "label_key", "split", "group_column", *LIST_OPTIONS)
        return arrays.from_npz(path, person_column, usual_split, reading)
    require_choice("format", reading.get("format") or FORMATS[0], FORMATS)
    tree = _tree(path, reading)
    if not reading.get("labels") and celeba.is_celeba(tree):
        allow(
            "CelebA",
            "task",
            "split",
            "multi_label",
            "label_column",
            "label_columns",
            "group_column",
        )
        return celeba.from_celeba(tree, person_column, usual_split, reading)
    if not reading.get("labels") and (shards := layouts.parquet_shards(tree, reading)):
        from vpntk_jax.data.sources import parquet  # pyarrow is slow to import.

        allow("parquet", *_NAMED_FILES)
        if archives.is_archive(path):
            raise InputError(f"{path} holds parquet files, which are not read in place; unpack it")
        paths = [tree.path / name for name in shards]
        return parquet.from_parquet(
            path, paths, person_column, person_pattern, usual_split, reading
        )
    if reading.get("format") == "parquet":
        raise InputError("parquet files hold their own labels; --labels does not apply to them")
    kind = "a label table" if reading.get("labels") else "a folder"
    allow(kind, "labels", "encoding", *_NAMED_FILES)
    return folders.from_tree(tree, person_column, reading)


def _tree(path: pathlib.Path, reading: Reading) -> Tree:
    if path.is_dir():
        return folder_tree(path)
    if not archives.is_archive(path):
        return folder_tree(path.parent, [path.name])
    split = (reading.get("split") or "").removesuffix("/")
    table = pathlib.Path(reading.get("labels") or "").as_posix()

    def may_unwrap(tree: Tree, folder: str) -> bool:
        is_split = split and (folder.casefold() == split.casefold() or _is_split(tree, folder))
        has_table = table in tree.names or not set(own_tables.NAMES).isdisjoint(tree.children)
        return not (is_split or has_table or celeba.is_celeba(tree))

    return layouts.unwrapped(archives.archive_tree(path), may_unwrap)


def _is_split(tree: Tree, folder: str) -> bool:
    """train_and_test/, or a folder of that name with splits inside, only wraps them."""
    return bool(split_kind(folder)) and not look_like_splits(tree.below(folder).folders)


def _digits(held_out: bool, reading: Reading) -> ImageSource:
    """scikit-learn's 1,797 digits (Alpaydin and Kaynak, UCI); every fifth is held out."""
    import sklearn.datasets  # Slow to import, and only the demo needs it.

    digits = sklearn.datasets.load_digits()
    chosen = (np.arange(len(digits.target)) % 5 == 0) == held_out
    return arrays.from_arrays(digits.images[chosen], digits.target[chosen], reading, (0, 16))
