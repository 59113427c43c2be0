"""The checks before a spend, which cannot be undone. `preview` shows the same ones."""

import collections
import re
from collections.abc import Iterator, Sequence

import numpy as np

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.checks.concerns import Concern, settle
from vpntk_jax.data.checks.survey import NEARLY_ALL
from vpntk_jax.data.labels.classes import (
    Classes,
    are_lists,
    distinct,
    is_no_finding,
    splits_concern,
)
from vpntk_jax.data.labels.labelling import heading_key
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.errors import listed

Source = ImageSource | FeatureTable
Persons = Sequence[str] | None

_BLACK, _FLAT = 20, 2  # Levels, of 255.
_MUCH_CROPPED = 0.3  # More than a 4:3 photograph loses.
_WASHED_OUT = 0.7  # Of the pixels. A CT slice in a lung window stays below it.
_MANY_FILES = 20
_PERSON_HEADING = re.compile(
    r"(anon\w*?)?(patient|pat|pt|subject|subj|person|participant|case|celeb|identity|lesion)s?"
    r"(ids?|no|nr|num|number|name|key|code|uid|identifier)?|mrn|pid|nhsnumber"
)
_PERSON_IN_NAME = re.compile(r"(?:patient|person|subject|sub)[-_ ]?\d+", re.IGNORECASE)


def before_spending(source: Source, classes: Classes, persons: Persons) -> None:
    """Reads `source` once, stops on what is grave, and warns of the rest."""
    said = source.decoder.said if isinstance(source, ImageSource) else set()
    settle(spending_concerns(source, classes, persons), source.reading, said)


def spending_concerns(source: Source, classes: Classes, persons: Persons) -> Iterator[Concern]:
    if not source.names:  # A host's share may be empty.
        return
    if isinstance(source, ImageSource):
        yield from source.concerns()
        yield from _pixel_concerns(source, persons)
    yield from _label_concerns(source, classes, persons)
    yield from _person_concerns(source, persons)


def _pixel_concerns(source: ImageSource, persons: Persons) -> Iterator[Concern]:
    looks = source.decoder.looks(source.rows)
    (rows,) = np.nonzero(looks["readable"])
    if not len(rows):
        return
    looks = looks[rows]
    blank = (looks["brightest"] <= _BLACK) | (looks["contrast"] <= _FLAT)
    counted = f"{blank.sum():,} of {len(rows):,} images are black or flat as they are read"
    if blank.mean() >= NEARLY_ALL:
        yield Concern(f"{counted}; see `vpntk preview`, and set --value_range or --window", "grave")
    elif blank.mean() >= 0.1:
        yield Concern(f"{counted}: {listed([source.names[row] for row in rows[blank]], 3)}")
    if np.isnan(looks["values"]).all():
        if source.reading.get("window") is not None:
            yield Concern("--window changes nothing in 8-bit pictures; leave it out", "grave")
        if source.reading.get("value_range") is not None:
            yield Concern("--value_range changes nothing, since all files have 8 bits")
    elif source.preparation.window and (white := np.median(looks["white"])) > _WASHED_OUT:
        yield Concern(
            f"In this --window, {white:.0%} of a typical image is pure white. Named windows are in "
            "Hounsfield units, and suit CT alone"
        )
    if (
        source.preparation.framing == "crop"
        and (lost := np.median(looks["cropped"])) > _MUCH_CROPPED
    ):
        yield Concern(
            f"The crop to a square loses {lost:.0%} of a typical image; --framing=pad or "
            "--framing=stretch keeps all of it"
        )
    files = source.files or source.names
    units, copies = persons or files, []
    first: dict[int, int] = {}
    for row, digest, empty in zip(rows.tolist(), looks["digest"].tolist(), blank, strict=True):
        if empty and files[row] != source.names[row]:  # Many volumes end in empty slices.
            continue
        if units[other := first.setdefault(digest, row)] != units[row]:
            copies.append(f"{source.names[row]} = {source.names[other]}")
    if copies:
        yield Concern(
            f"{len(copies):,} images are exact copies of others, or links to them "
            f"({listed(copies, 3)}). An image that is there twice is protected half as well"
        )


def _label_concerns(source: Source, classes: Classes, persons: Persons) -> Iterator[Concern]:
    if classes.unlabelled:
        if not source.reading.get("unlabelled"):
            yield Concern("The images have no labels, and are taken as one class")
        return
    found = sorted(text for part in distinct(source.labels) if (text := str(part).strip()))
    if concern := splits_concern(found, classes.names if classes.source == "given" else ()):
        yield concern
    if classes.source == "data":
        if _name_persons(source, source.patients or persons):
            yield Concern(
                "each class is one person, whose name would be published; label the images with "
                "--labels or --label_column, or pass --unlabelled",
                "grave",
            )
        yield Concern(
            f"The class names ({listed(classes.names)}) were read from the data and are published "
            "without noise. Pass --classes if the list itself is sensitive."
        )
    if are_lists(found):
        yield Concern(
            "Some labels look like lists of findings, and each list is taken as one class; see "
            "--multi_label and --label_separator"
        )
    places = classes.places(distinct(source.labels))
    unlisted = sorted(str(label) for label, place in places.items() if place < 0)
    if classes.multi_label:
        if unlisted := [label for label in unlisted if not is_no_finding(label)]:
            yield Concern(f"Ignoring findings that are not among the classes: {listed(unlisted)}")
        unlisted = []
    if left_out := ["(none)"] * (None in source.labels) + unlisted:
        yield Concern(f"Leaving out examples with these labels: {listed(left_out)}")


def _name_persons(source: Source, persons: Sequence[str | None] | None) -> bool:
    """As when a folder for each patient is taken for a class."""
    by_label = collections.defaultdict(set)
    for label, person in zip(source.labels, persons or (), strict=False):
        if isinstance(label, str) and person:
            by_label[label].add(person)
    alone = {label: min(own) for label, own in by_label.items() if len(own) == 1}
    named = [label for label, person in alone.items() if len(person) > 1 and person in label]
    return bool(by_label) and (len(named) == len(by_label) or len(alone) == len(by_label) > 4)


def _person_concerns(source: Source, persons: Persons) -> Iterator[Concern]:
    files = len(set(source.files or source.names))
    if persons is not None and len(set(persons)) == 1 and files >= _MANY_FILES:
        yield Concern(
            f"all {files:,} files name the same person, as after some anonymisers, so the result "
            "would be noise; name the persons by another column, or with --person_pattern",
            "grave",
        )
    if persons is not None and source.patients:
        pairs = {pair for pair in zip(source.patients, persons, strict=True) if pair[0]}
        if len(pairs) > len({patient for patient, _ in pairs}):
            yield Concern(
                "By the DICOM tags, some patients count as several persons; "
                "--person_column=PatientID protects each whole"
            )
    by_file = persons is not None and persons == source.files
    if (persons is not None and not by_file) or source.reading.get("unit"):
        return
    unit = "file" if by_file else "image"
    for heading in source.headings:
        if _PERSON_HEADING.fullmatch(heading_key(heading.rpartition("/")[2])):
            yield Concern(
                f"The column {heading!r} looks like a patient's, but the guarantee is per {unit}; "
                f"--person_column={heading!r} protects whole persons"
            )
            return
    named = [
        match[0] for file in set(source.files or ()) if (match := _PERSON_IN_NAME.search(file))
    ]
    if len(set(named)) < len(named):
        yield Concern(
            f"The files' names seem to repeat patients, but the guarantee is per {unit}; "
            "--person_pattern protects whole persons"
        )
