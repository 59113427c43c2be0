"""Images in a folder, labelled by the rows of a table."""

import collections
import logging
import pathlib
import re
import unicodedata
from collections.abc import Sequence

from PIL import Image

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.classes import matching_key
from vpntk_jax.data.encoded import from_encoded
from vpntk_jax.data.folders import image_names
from vpntk_jax.data.pictures import UnreadableImage, open_picture
from vpntk_jax.data.spreadsheets import Record, read_columns
from vpntk_jax.errors import InputError, listed

_FILE_HEADINGS = ("file", "filename", "image", "path", "filepath", "imagepath", "imageid")
_LABEL_HEADINGS = ("label", "class", "category", "labels")

_log = logging.getLogger(__name__)


def from_table(
    root: pathlib.Path,
    table: pathlib.Path,
    *,
    file_column: str | None,
    label_column: str | None,
    person_column: str | None,
    skip_unreadable: bool,
) -> ImageSource:
    """One example for each file that the table names. A missing file counts as unreadable."""
    wanted = {
        "file_column": [file_column] if file_column else _FILE_HEADINGS,
        "label_column": [label_column] if label_column else _LABEL_HEADINGS,
    } | ({"person_column": [person_column]} if person_column else {})
    records, present = read_columns(table, wanted), set(image_names(root))
    by_name = _by_file(records, _Files(sorted(present)), table)
    if not by_name:
        raise InputError(f"the label table {table} has no rows below its header")
    if unlisted := sorted(present - by_name.keys()):
        _log.warning("Leaving out images that %s does not list: %s", table, listed(unlisted))
    names = sorted(by_name)
    labels = [by_name[name].cells["label_column"] for name in names]
    spelling = {matching_key(label): label for label in sorted(labels)}  # Lower case wins.

    def decode(row: int) -> Image.Image:
        if names[row] not in present:  # So that no row can reach outside the folder.
            raise UnreadableImage(f"line {by_name[names[row]].line} names it, but it is not there")
        return open_picture(root / names[row])

    return from_encoded(
        root,
        names,
        [spelling[matching_key(label)] or None for label in labels],
        decode,
        skip_unreadable=skip_unreadable,
        persons=[by_name[n].cells["person_column"] for n in names] if person_column else None,
    )


def _by_file(records: Sequence[Record], files: "_Files", table: pathlib.Path) -> dict[str, Record]:
    """A repeated row counts once: an image that is counted twice is protected half as well."""
    by_name: dict[str, Record] = {}
    for record in records:
        typed, *values = record.cells.values()
        if not typed:
            raise InputError(f"line {record.line} of {table} names no file")
        matches = files.matches(typed) or [typed]
        if len(matches) > 1:
            raise InputError(f"{typed} on line {record.line} of {table} fits {listed(matches)}")
        first = by_name.setdefault(matches[0], record)
        if list(map(matching_key, values)) != list(map(matching_key, first.cells.values()))[1:]:
            raise InputError(
                f"lines {first.line} and {record.line} of {table} disagree about {matches[0]}"
            )
    return by_name


class _Files:
    """Finds an image by the end of its path, however the rest was typed."""

    def __init__(self, names: Sequence[str]):
        self._by_ending = collections.defaultdict(list)
        self._by_whole = collections.defaultdict(list)
        for name in names:
            for parts in (_parts(name), _parts(name.rpartition(".")[0])):
                self._by_whole[parts].append(name)
                for start in range(1, len(parts)):
                    self._by_ending[parts[start:]].append(name)

    def matches(self, typed: str) -> list[str]:
        parts = _parts(typed)
        tails = (parts[start:] for start in range(len(parts)))
        found = next((self._by_whole[tail] for tail in tails if tail in self._by_whole), None)
        found = found or self._by_ending.get(parts, [])
        # Letter case decides only between files that differ in nothing else.
        same_case = [name for name in found if typed.replace("\\", "/").endswith(name)]
        return same_case or found


def _parts(path: str) -> tuple[str, ...]:
    parts = re.split(r"[/\\]+", unicodedata.normalize("NFKC", path).casefold())
    return tuple(part for part in parts if part not in ("", "."))
