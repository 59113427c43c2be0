"""labels.csv: each sample's file, its label or findings, and the labeller's probabilities.

The columns are file, label, and p_CLASS for each class. With several labels an image, `label`
joins the findings with |, and a column of 0 or 1 for each class follows.
"""

import csv
import itertools
import pathlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from vpntk_jax.disk import tables

LABELS_FILE = "labels.csv"
IMAGES_FOLDER = "images"
SHARED_FOLDER, METADATA_FILE = "all", "metadata.csv"  # In that folder, for samples with findings.

_START = ("file", "label")
_FILE = re.compile(rf"{IMAGES_FOLDER}/[^/]+/synthetic_\d+\.png")


class Sample(NamedTuple):
    label: int
    pixels: np.ndarray  # Bytes, size × size × channel; from feature prompts, the features.
    probabilities: Float[np.ndarray, "class"]
    findings: Bool[np.ndarray, "class"] | None = None  # In place of `label`, if there are several.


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


def read_sample_table(folder: pathlib.Path) -> SampleTable | None:
    """None unless `folder` has a table whose whole header and every row are as we write them."""
    path = folder / LABELS_FILE
    if not path.is_file():
        return None
    with path.open(encoding="utf-8", newline="") as file:
        rows = (list(map(tables.original_text, cells)) for cells in csv.reader(file) if cells)
        try:
            classes, multi_label = _columns(next(rows, []))
            labels = dict(_labels(cells, classes, multi_label) for cells in rows)
        except (ValueError, csv.Error):
            return None
    return SampleTable(classes, multi_label, labels) if labels else None


def _columns(headings: list[str]) -> tuple[tuple[str, ...], bool]:
    rest = headings[len(_START) :]
    for names, multi_label in (rest[: len(rest) // 2], True), (rest, False):
        classes = tuple(name.removeprefix("p_") for name in names)
        if classes and headings == header(classes, multi_label):
            return classes, multi_label
    raise ValueError("another header")


def _labels(
    cells: list[str], classes: Sequence[str], multi_label: bool
) -> tuple[str, tuple[str, ...]]:
    file, label, *rest = cells
    chances, marks = rest[: len(classes)], rest[len(classes) :]
    if not (
        _FILE.fullmatch(file)
        and len(rest) == len(classes) * (1 + multi_label)
        and all(0 <= float(chance) <= 1 for chance in chances)
        and (set(marks) <= {"0", "1"} if multi_label else label in classes)
    ):
        raise ValueError("another row")
    found = (name for name, mark in zip(classes, marks, strict=False) if mark == "1")
    return file, tuple(found) if multi_label else (label,)
