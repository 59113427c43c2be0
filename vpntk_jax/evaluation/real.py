"""The real examples that a score is taken on, with their persons and their groups."""

import collections
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vpntk_jax.classifier.extractor import Source
from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.labels.classes import Classes, classes_of, distinct, is_no_finding
from vpntk_jax.data.labels.labelling import matches
from vpntk_jax.data.labels.spelling import loose_key
from vpntk_jax.data.reading import for_any_source
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, listed
from vpntk_jax.evaluation.outcomes import Outcomes, Probabilities, labelled_rows, truth_of

NO_GROUP = "(not given)"

_MOST_GROUPS = 100
_OF_A_TABLE = (
    "label_column",
    "label_columns",
    "file_column",
    "label_separator",
    "uncertain",
    "encoding",
)

_log = logging.getLogger(__name__)


class Real(NamedTuple):
    source: Source
    persons: Sequence[str] | None = None
    groups: Sequence[str] | None = None


def open_real(
    data: Data, person_column: str | None, person_pattern: str | None, reading: Reading
) -> Real:
    """Of data with splits, the test split."""
    source = open_source(data, person_column, "test", person_pattern=person_pattern, **reading)
    return Real(source, _persons(source, person_column, person_pattern), groups_of(source.groups))


def open_training(
    data: Data,
    split: str | None,
    table: PathLike | None,
    reading: Reading,
    person_column: str | None,
    person_pattern: str | None,
) -> ImageSource:
    """Read like the test images, whose `reading` this is; without labels if that finds none."""
    own: Any = {"split": split, "labels": table, "person_pattern": person_pattern}
    if not reading.get("labels") and "[" in (
        split or ""
    ):  # A slice of parquet keeps persons whole.
        own["person_column"] = person_column
    alike: Any = reading | own | {"group_column": None}
    if reading.get("labels") and not table:
        alike |= dict.fromkeys(_OF_A_TABLE)
    try:
        return open_images(data, **alike)
    except InputError as error:
        _log.warning("Reading --train without labels: %s", error)
    if table:
        own |= {name: reading.get(name) for name in ("file_column", "encoding")}
    if isinstance(data, str) and data.startswith("tfds:"):
        own["tfds_dir"] = reading.get("tfds_dir")
    return open_images(data, unlabelled=True, **for_any_source(reading) | own)


def groups_of(cells: Sequence[str | None] | None) -> list[str] | None:
    """Each group under its most common spelling."""
    if cells is None:
        return None
    keys = {cell: loose_key(cell or "") for cell in set(cells)}
    names = {"": NO_GROUP}
    for cell, _ in collections.Counter(cells).most_common():
        names.setdefault(keys[cell], (cell or "").strip())
    if len(names) - 1 > _MOST_GROUPS:
        raise InputError(
            f"there are {len(names) - 1:,} groups, and at most {_MOST_GROUPS} are scored; put "
            "numbers such as ages into bands"
        )
    return [names[keys[cell]] for cell in cells]


def labelled(real: Real, classes: Classes) -> Real:
    """The examples that can be scored."""
    rows = labelled_rows(real.source, classes)
    columns = (None if x is None else [x[row] for row in rows] for x in (real.persons, real.groups))
    return Real(real.source.subset(rows), *columns)


def outcomes_of(
    real: Real, classes: Classes, probabilities: Probabilities, **columns: np.ndarray | None
) -> Outcomes:
    """Of `labelled` examples, without those whose probabilities are NaN."""
    if not (read := ~np.isnan(probabilities).any(axis=1)).any():
        raise InputError("no labelled example of the real data could be read")
    persons, groups = (None if x is None else np.asarray(x) for x in (real.persons, real.groups))
    truth, chances = truth_of(real.source, classes), probabilities.astype(np.float64)
    found = Outcomes(classes.names, truth, chances, classes.multi_label, persons, groups, **columns)
    return found.subset(read)


def require_matching(real: Source, classes: Classes, other: str) -> None:
    """`other` names what `classes` came from. Only a list that was given may leave labels out."""
    ours = f"{other} ({listed(classes.names)})"
    if real.multi_label and not classes.multi_label:
        raise InputError(f"{other} has one label an image, so --multi_label does not apply")
    classes_of(real, classes)
    places = classes.places(distinct(real.labels))
    if not places:
        raise InputError("the real data has no labels")
    unknown = sorted(str(label) for label, place in places.items() if place < 0)
    strict = classes.source == "data" and not classes.multi_label
    if unknown and (strict or len(unknown) == len(places)):
        raise InputError(f"the real data has classes ({listed(unknown)}) that {ours} lacks")
    if left_out := [name for name in unknown if not (classes.multi_label and is_no_finding(name))]:
        _log.warning("Not scoring these labels, which %s lacks: %s", other, listed(left_out))
    if classes.multi_label and (columns := real.reading.get("label_columns") and real.classes):
        read = set(classes.places(columns).values())
        if missing := [name for place, name in enumerate(classes.names) if place not in read]:
            # They would be scored as absent from every image.
            raise InputError(f"--label_columns lacks findings of {other}: {listed(missing)}")


def _persons(real: Source, column: str | None, pattern: str | None) -> list[str] | None:
    """As the flags name them, or else as DICOM tags or the files of slices tell them."""
    if column and pattern:
        raise InputError("give either person_column or person_pattern, and not both")
    files = real.files or real.names
    named = matches(files, pattern, "person_pattern") if pattern else real.persons
    named = named or ([None] * len(files) if column else real.patients or files)
    unknown = [file for file, person in zip(files, named, strict=True) if not person]
    if unknown and (column or pattern):
        raise InputError(f"these examples name no person: {listed(unknown)}")
    persons = [(person or file).strip() for file, person in zip(files, named, strict=True)]
    return persons if column or pattern or len(set(persons)) < len(persons) else None
