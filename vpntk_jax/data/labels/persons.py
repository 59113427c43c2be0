"""Who is in each image, for a guarantee that covers whole persons."""

import collections
import logging
import re
import shlex
from collections.abc import Sequence

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.checks.concerns import MOST_LOST
from vpntk_jax.data.labels.identities import damage, is_placeholder, person_key
from vpntk_jax.data.labels.labelling import is_part_heading
from vpntk_jax.data.labels.patterns import matches
from vpntk_jax.data.labels.person_hints import repeats_in_paths
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.errors import InputError, listed, require_choice

Source = ImageSource | FeatureTable

_EACH_FILE = "^(/?.+)"  # The slash makes it apply to the whole path.
_YES_OR_NO = {"0", "1", "yes", "no", "true", "false", "y", "n", "case", "control"}
_ALSO_A_KIND = ("case", "lesion")  # Headings whose column may hold a diagnosis.

_log = logging.getLogger(__name__)


class UnitInDoubt(InputError):
    """Only the user can say what the guarantee is to cover, or who is who."""


def persons_of(
    source: Source, person_column: str | None, person_pattern: str | None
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
    found = matches(files, person_pattern, "person_pattern")
    if missed := dict.fromkeys(file for file, who in zip(files, found, strict=True) if not who):
        raise UnitInDoubt(
            f"by --person_pattern, these files name no person: {listed(missed)}; its first group "
            "must match in every name"
            + ", or end it with |^(.+) to take each such file as another person's"
            * any(found)
        )
    return checked_persons(files, found)


def checked_persons(names: Sequence[str], column: Sequence[str | None] | None) -> list[str]:
    """Doubt is an error: a person who is split in two, or merged with another, is not protected
    as claimed."""
    if column is None:
        raise InputError(
            "person_column needs a label table, DICOM files, an .npz file, parquet, TFDS or CelebA"
        )
    persons = [(person or "").strip() for person in column]
    if fault := damage(names, persons):
        raise UnitInDoubt(fault)
    count = len(set(persons))
    _log.info("Protecting %d persons, with %d examples among them", count, len(persons))
    if count == len(persons):
        _log.warning("No person has two examples; check that the persons are named as intended")
    return persons


def person_columns(source: Source) -> dict[str, list[str | None]]:
    """The unused columns and tags that seem to name persons, with None for a placeholder."""
    columns = {"PatientID": source.patients} if source.patients else {}
    found = {}
    for heading, cells in (columns | dict(source.person_candidates)).items():
        keys = {c: None if is_placeholder(c) else "-".join(person_key(c)) for c in set(cells) if c}
        values = set(filter(None, keys.values()))
        bare = heading.lower().removesuffix("s")
        is_flag = values <= _YES_OR_NO and bare in (*_ALSO_A_KIND, "patient", "person", "subject")
        is_kind = bare in _ALSO_A_KIND and not any(re.search(r"\d", value) for value in values)
        if values and not is_flag and not is_kind:
            found[heading] = [keys.get(cell or "") for cell in cells]
    return found


def is_name(heading: str) -> bool:
    """Two persons may share a name, but not an id."""
    return heading.lower().endswith("name")


def _unnamed_persons(source: Source, unit: str | None) -> list[str] | None:
    files = source.files or source.names
    sliced = [name != file for name, file in zip(source.names, files, strict=True)]
    if unit == "image":
        if any(sliced):
            raise InputError("the slices of one file are one person, so --unit cannot be image")
        return None
    if repeats := _repeats(source, volumes=any(sliced)):
        each_file = f"if each file is another person's, pass {_flag('pattern', _EACH_FILE)}"
        raise UnitInDoubt(
            f"{repeats}; or {each_file if any(sliced) else 'single images with --unit=image'}"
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


def _repeats(source: Source, volumes: bool) -> str | None:
    """The sign that a person has several files, with the flag that protects them whole."""
    files, columns = source.files or source.names, person_columns(source)
    shared = {h: own for h, cells in columns.items() if (own := _files_of_one(files, cells))}
    whole = {heading: cells for heading, cells in columns.items() if not is_part_heading(heading)}
    # Where a column tells every file's person, a number in a name or of a lesion is something else.
    told = any(map(all, whole.values()))
    shared = {heading: own for heading, own in shared.items() if heading in whole or not told}
    hint = None
    if source.files and not (told and shared):
        hint = repeats_in_paths(dict(zip(files, source.labels, strict=True)), volumes, told)
    if hint:
        return (
            f"one person seems to have several files ({listed(hint.files, 3)}); protect whole "
            f"persons with {_flag('pattern', hint.pattern)} (it finds {hint.persons:,})"
        )
    if shared:
        heading = min(
            shared,
            key=lambda h: (not all(columns[h]), h not in whole, is_name(h), len(set(columns[h]))),
        )
        is_tag = heading == "PatientID" and heading not in source.person_candidates
        kind = "DICOM files" if is_tag else f"images, by the column {heading!r}"
        return (
            f"one patient has several {kind} ({listed(shared[heading], 3)}); protect whole "
            f"patients with {_flag('column', heading)}"
            + ", once every image has an id there"
            * (not all(columns[heading]))
        )
    hidden = [who if who and is_placeholder(who) else None for who in source.patients or ()]
    if hidden and (own := _files_of_one(files, hidden)):
        return (
            f"the PatientID of several DICOM files ({listed(own, 3)}) is a placeholder, so they "
            "may be one patient's; protect whole patients with a table's --person_column or with "
            "--person_pattern"
        )
    for heading, cells in whole.items():
        own = _files_of_one(files, [None if who else "?" for who in cells])
        if not told and heading in source.person_candidates and len(own) > MOST_LOST * len(files):
            return (
                f"several images have no id in the column {heading!r} ({listed(own, 3)}), as below "
                "a merged cell, so they may be one patient's; fill those in and protect whole "
                f"patients with {_flag('column', heading)}"
            )
    return None


def _files_of_one(files: Sequence[str], persons: Sequence[str | None]) -> list[str]:
    """Those of the first person who has several."""
    by_person = collections.defaultdict(set)
    for person, file in zip(persons, files, strict=True):
        by_person[person].add(file)
    return next((sorted(own) for who, own in by_person.items() if who and len(own) > 1), [])


def _flag(kind: str, value: str) -> str:
    return f"--person_{kind}={shlex.quote(value)}"
