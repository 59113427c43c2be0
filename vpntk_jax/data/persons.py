"""Who is in each image, for a guarantee that covers whole persons."""

import logging
import re
from collections.abc import Sequence

from vpntk_jax.data.classes import matching_key
from vpntk_jax.errors import InputError, listed

_log = logging.getLogger(__name__)


def checked_persons(
    names: Sequence[str], column: Sequence[str | None] | None, pattern: str | None
) -> list[str]:
    """Every example's person. Doubt is an error: a person who is split in two, or merged with
    another, is not protected as claimed."""
    if pattern is not None:
        column = _matches(names, pattern)
    if column is None:
        raise InputError("person_column needs a label table, an .npz file, TFDS or CelebA")
    persons = [(person or "").strip() for person in column]
    if unknown := [name for name, person in zip(names, persons, strict=True) if not person]:
        raise InputError(f"these examples name no person: {listed(unknown)}")
    spellings: dict[str, str] = {}
    for person in persons:
        # Spreadsheets drop leading zeros, and add ".0".
        key = re.sub(r"^0+(?=\d+$)", "", matching_key(person).removesuffix(".0"))
        if spellings.setdefault(key, person) != person:
            raise InputError(
                f"are {spellings[key]!r} and {person!r} one person? Spell them alike, or apart"
            )
    _log.info("Protecting %d persons, with %d examples among them", len(spellings), len(persons))
    if len(spellings) == len(persons):
        _log.warning("No person has two examples; check that the persons are named as intended")
    return persons


def _matches(names: Sequence[str], pattern: str) -> list[str | None]:
    """The first group, or the whole match: in the file's name, or its path if `pattern` has a /."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"person_pattern is no regular expression: {error}") from error
    found = (compiled.search(n if "/" in pattern else n.rpartition("/")[2]) for n in names)
    return [match and match[min(compiled.groups, 1)] for match in found]
