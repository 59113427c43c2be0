"""The options for reading data, which every command takes."""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict

from vpntk_jax.data.preparation import Preparation, preparation_of
from vpntk_jax.errors import InputError

FORMATS = ("pictures", "dicom", "nifti", "parquet")
PIXEL_OPTIONS = ("value_range", "window", "framing")
LIST_OPTIONS = ("multi_label", "label_separator", "uncertain")
COLUMN_OPTIONS = ("label_column", "label_columns", "group_column", *LIST_OPTIONS)

_ANYWHERE = ("skip_unreadable", "skip_unlisted", "ignore_checks", "unit", "preparation")


class Reading(TypedDict, total=False):
    """How to read data. Every function that reads it takes these as keyword arguments.

    split: a split such as "train": a subfolder, or one of TFDS, parquet, MedMNIST or CelebA.
    format: which of `FORMATS` to read, where a folder holds several.
    labels: a table that labels the images, in place of class folders.
    encoding: that of the table's text, such as "cp1252", if it is not UTF-8.
    file_column: its column of file names, if that has no usual name such as "file"; or a
      column that is named after a DICOM identifier, such as PatientID, and holds its values.
    label_column: the column or DICOM tag of labels, if that is not "label" or "class".
    label_columns: one column for each class, holding 1, 0, −1 (uncertain) or nothing.
    label_pattern: a regular expression whose first group is the label in a file's name.
    label_key: the TFDS feature or .npz array that holds the labels, such as "attributes/Male".
    group_column: the column, DICOM tag or array that names subgroups, such as sex.
    multi_label: an image may have any number of labels.
    label_separator: what parts the labels in a cell, such as "|". It implies `multi_label`.
    uncertain: what −1 means in `label_columns`: "absent" (default), "present" or "skip".
    unlabelled: take all images as one class, whatever their folders.
    task: "gender" or "hair", for a CelebA folder.
    tfds_dir: where TFDS data sets were prepared; by default TFDS's own folder.
    framing: how an image becomes square: "crop" (default), "pad" or "stretch".
    window: (centre, width) or a name such as "lung", in place of a scan's own window.
    value_range: the values of black and white in arrays, and in files of more than 8 bits.
    unit: "image", or "person" for one person a file, where scans leave that in doubt.
    skip_unreadable: leave out files that cannot be decoded, instead of refusing them.
    skip_unlisted: leave out examples without a listed class or a row, however many they are.
    ignore_checks: go on although the data looks misread.
    preparation: internal; that of a model or release, which these images must follow.
    """

    split: str | None
    format: str | None
    labels: str | os.PathLike[str] | None
    encoding: str | None
    file_column: str | None
    label_column: str | None
    label_columns: Sequence[str] | None
    label_pattern: str | None
    label_key: str | None
    group_column: str | None
    multi_label: bool
    label_separator: str | None
    uncertain: str | None
    unlabelled: bool
    task: str | None
    tfds_dir: str | os.PathLike[str] | None
    framing: str | None
    window: tuple[float, float] | str | None
    value_range: tuple[float, float] | None
    unit: str | None
    skip_unreadable: bool
    skip_unlisted: bool
    ignore_checks: bool
    preparation: Preparation | None


def allow_only(reading: Mapping[str, object], kind: str, *names: str) -> None:
    """An option that is silently ignored would spend a budget on the wrong data."""
    for name, value in reading.items():
        if name not in Reading.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        if value is not None and value is not False and name not in (*names, *_ANYWHERE):
            raise InputError(f"--{name} does not apply to {kind}")


def for_any_source(reading: Reading) -> Reading:
    """The options that carry over to a second source, such as public data."""
    return {
        "preparation": preparation_of(reading),
        "skip_unreadable": reading.get("skip_unreadable", False),
        "skip_unlisted": reading.get("skip_unlisted", False),
        "ignore_checks": reading.get("ignore_checks", False),
    }


def is_multi_label(reading: Reading) -> bool:
    return bool(reading.get("multi_label") or reading.get("label_separator"))
