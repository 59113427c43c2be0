"""Who is in each image, for a guarantee that covers whole persons."""

import collections
import logging
from collections.abc import Sequence

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.labels.classes import identifier_key
from vpntk_jax.data.labels.labelling import matches
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.errors import InputError, listed, require_choice

# What spreadsheets, R, pandas and databases write for a missing value.
_MISSING = {"", "-", "?", "#n/a", "#ref!", "#value!", "n/a", "na", "nan", "none", "null", "unknown"}

_log = logging.getLogger(__name__)


class UnitInDoubt(InputError):
    """Only the user can say what the guarantee is to cover."""


def persons_of(
    source: ImageSource | FeatureTable, person_column: str | None, person_pattern: str | None
) -> list[str] | None:
    """Every example's person, or None for a guarantee per image. A file is never split."""
    unit, files = source.reading.get("unit"), source.files
    require_choice("unit", unit or "image", ("image", "person"))
    if person_column is not None and person_pattern is not None:
        raise InputError("give either person_column or person_pattern, and not both")
    if person_column is None and person_pattern is None:
        if source.persons is not None:  # Features that were written with their persons.
            return checked_persons(source.names, source.persons)
        return _unnamed_persons(source, unit)
    if unit == "image":
        raise InputError("--unit=image goes with neither --person_column nor --person_pattern")
    if person_pattern is None:
        return checked_persons(source.names, source.persons)
    if files is None:
        raise InputError("person_pattern needs file names, and this data has only row numbers")
    return checked_persons(files, matches(files, person_pattern, "person_pattern"))


def checked_persons(names: Sequence[str], column: Sequence[str | None] | None) -> list[str]:
    """Doubt is an error: a person who is split in two, or merged with another, is not protected
    as claimed."""
    if column is None:
        raise InputError(
            "person_column needs a label table, DICOM files, an .npz file, parquet, TFDS or CelebA"
        )
    persons = [(person or "").strip() for person in column]
    if unknown := [n for n, who in zip(names, persons, strict=True) if who.lower() in _MISSING]:
        raise InputError(f"these examples name no person: {listed(unknown)}")
    spellings: dict[str, str] = {}
    for person in dict.fromkeys(persons):
        if (other := spellings.setdefault(identifier_key(person), person)) != person:
            raise InputError(f"are {other!r} and {person!r} one person? Spell them alike, or apart")
    _log.info("Protecting %d persons, with %d examples among them", len(spellings), len(persons))
    if len(spellings) == len(persons):
        _log.warning("No person has two examples; check that the persons are named as intended")
    return persons


def _unnamed_persons(source: ImageSource | FeatureTable, unit: str | None) -> list[str] | None:
    files = source.files or source.names
    sliced = [name != file for name, file in zip(source.names, files, strict=True)]
    if unit == "image":
        if any(sliced):
            raise InputError("the slices of one file are one person, so --unit cannot be image")
        return None
    by_patient = collections.defaultdict(set)
    for patient, file in zip(source.patients or (), files, strict=False):
        by_patient[patient].add(file)
    if repeated := [own for patient, own in by_patient.items() if patient and len(own) > 1]:
        raise UnitInDoubt(
            f"one patient has several DICOM files ({listed(sorted(repeated[0]), 3)}); protect "
            "whole patients with --person_column=PatientID"
            + ("" if any(sliced) else ", or single images with --unit=image")
        )
    if unit == "person" and not (any(sliced) or source.patients):
        raise InputError("--unit=person needs --person_column or --person_pattern")
    if unit == "person" or all(sliced):
        _log.info("Protecting each of %d files as one person", len(set(files)))
        return list(files)
    if any(sliced):  # The unit is published, so no single file may decide it.
        raise UnitInDoubt(
            "some files hold several slices and others one image; name the persons with "
            "--person_column or --person_pattern, or pass --unit=person if each file is one"
        )
    return None
