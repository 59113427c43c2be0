"""labels.csv: each sample's file, its label or findings, and the labeller's probabilities.

The columns are file, label, and p_CLASS for each class. With several labels an image, `label`
joins the findings with |, and a column of 0 or 1 for each class follows.
"""

import csv
import itertools
import pathlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vpntk_jax.disk import tables
from vpntk_jax.errors import InputError

LABELS_FILE = "labels.csv"
IMAGES_FOLDER = "images"
SHARED_FOLDER, METADATA_FILE = "all", "metadata.csv"  # In that folder, for samples with findings.

_START = ("file", "label")


class SampleTable(NamedTuple):
    classes: tuple[str, ...]
    multi_label: bool
    labels: dict[str, tuple[str, ...]]  # By file, from the table's folder.


def header(classes: Sequence[str], multi_label: bool) -> list[str]:
    return [*_START, *(f"p_{name}" for name in classes), *(classes if multi_label else ())]


def row(
    file: str, classes: Sequence[str], label: int | np.ndarray, probabilities: np.ndarray
) -> list[object]:
    """`label` is a class's index, or a bool for each class."""
    rounded = [round(p, 5) for p in probabilities.tolist()]
    if not isinstance(label, np.ndarray):
        return [file, classes[label], *rounded]
    names = "|".join(itertools.compress(classes, label))
    return [file, names, *rounded, *label.astype(int).tolist()]


def is_sample_table(path: pathlib.Path) -> bool:
    start = f"{','.join(_START)},".encode()
    with path.open("rb") as file:
        return file.read(len(start) + 3).startswith((start + b"p_", start + b'"p_'))


def read_sample_table(folder: pathlib.Path) -> SampleTable | None:
    """None where `folder` has no table of ours."""
    path = folder / LABELS_FILE
    if not (path.is_file() and is_sample_table(path)):
        return None
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = (list(map(tables.original_text, cells)) for cells in csv.reader(file) if cells)
        headings = next(rows)
        classes = headings[len(_START) + (len(headings) - len(_START)) // 2 :]
        if headings == header(classes, multi_label=True):
            return SampleTable(tuple(classes), True, dict(_findings(rows, classes, path)))
        classes = [heading.removeprefix("p_") for heading in headings[len(_START) :]]
        return SampleTable(tuple(classes), False, {cells[0]: tuple(cells[1:2]) for cells in rows})


def _findings(
    rows: Iterator[list[str]], classes: Sequence[str], path: pathlib.Path
) -> Iterator[tuple[str, tuple[str, ...]]]:
    for file, *cells in rows:
        marks = cells[1 + len(classes) :]
        if len(marks) != len(classes) or set(marks) - {"0", "1"}:
            raise InputError(f"{path} is damaged: {file} needs a 0 or a 1 for each finding")
        yield file, tuple(name for name, mark in zip(classes, marks, strict=True) if mark == "1")
