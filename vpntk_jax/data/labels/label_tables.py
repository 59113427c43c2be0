"""Matches the rows of a table to image files."""

import collections
import os
import pathlib
import re
import unicodedata
from collections.abc import Sequence

from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.labels.classes import loose_key
from vpntk_jax.data.labels.labelling import Column
from vpntk_jax.data.labels.spreadsheets import Table
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources.image_files import Catalogue, Entry, suffix_of
from vpntk_jax.data.sources.splits import split_kind
from vpntk_jax.errors import InputError, listed

Parts = tuple[str, ...]

_USUAL_FILE = Column(
    "file_column",
    ("file", "filename", "image", "path", "filepath", "imagepath", "imageid"),
    ("image index", "image name", "image file", "isic_id", "dicom_id"),
)


def file_column(reading: Reading) -> Column:
    name = reading.get("file_column")
    return Column("file_column", (name,)) if name else _USUAL_FILE


def listed_files(
    found: Catalogue,
    table: Table,
    columns: Sequence[Column],
    reading: Reading,
    other_splits: Sequence[str],
) -> tuple[Catalogue, list[str], dict[Column, Sequence[str]]]:
    """The files that the table names, and their cells. A missing file counts as unreadable."""
    places = [column.place(table.header, table.name) for column in (file_column(reading), *columns)]
    rows = {line: [row[place] for place in places] for line, row in table.rows.items()}
    if not rows:
        raise InputError(f"the label table {table.name} has no rows below its header")
    elsewhere = {part for name in other_splits for part in _parts(name)}
    own = _parts(found.tree.path.name)
    rows = {
        line: row
        for line, row in rows.items()
        if not elsewhere or own[0] in (parts := _parts(row[0])) or elsewhere.isdisjoint(parts)
    }
    lines = _lines_by_file(rows, _Finder(found), table.name)
    notes = list(found.notes)
    if unlisted := [name for name in found.entries if name not in lines]:
        notes.append(
            Concern(f"Leaving out images that {table.name} does not list: {listed(unlisted)}")
        )
    missing = {  # So that no row can reach outside the folder.
        name: Entry("picture", problem=f"line {line} names it, but it is not there")
        for name, line in lines.items()
        if name not in found.entries
    }
    files = [name for name in found.entries if name in lines] + sorted(missing)
    if not files:
        raise InputError(f"{table.name} names no image in {found.tree.path}")
    cells = {c: [rows[lines[name]][at] for name in files] for at, c in enumerate(columns, start=1)}
    return Catalogue(found.tree, found.entries | missing, notes), files, dict(cells)


def _lines_by_file(rows: dict[int, list[str]], finder: "_Finder", table: str) -> dict[str, int]:
    """A repeated row counts once: an image that is counted twice is protected half as well."""
    lines: dict[str, int] = {}
    above: dict[int, Parts] = {}
    for line, (typed, *values) in rows.items():
        if not typed:
            raise InputError(f"line {line} of {table} names no file")
        above[line], matches = finder.matches(typed)
        if len(matches) > 1:
            raise InputError(f"{typed} on line {line} of {table} fits {listed(matches)}")
        name = matches[0] if matches else typed
        first = lines.setdefault(name, line)
        if first != line and list(map(loose_key, values)) != list(map(loose_key, rows[first][1:])):
            raise InputError(f"lines {first} and {line} of {table} disagree about {name}")
        if not _same_place(above[first], above[line]):
            raise InputError(
                f"lines {first} and {line} of {table} name two files, {rows[first][0]} and "
                f"{typed}, and both fit {name}; {_REMEDY}"
            )
    folders = set(above.values())
    some_are_here = any(parts and parts[-1] == finder.root[-1] for parts in folders)
    for line, parts in above.items():
        if parts in folders:
            folders.remove(parts)
            if finder.is_elsewhere(rows[line][0], parts, some_are_here):
                raise InputError(
                    f"line {line} of {table} names {rows[line][0]}, which is in another folder "
                    f"than {finder.path}; {_REMEDY}"
                )
    return lines


_REMEDY = "give the folder above as --data, and choose among its folders with --split"


class _Finder:
    """Finds an image by the end of its path, however the rest was typed."""

    def __init__(self, found: Catalogue):
        self.path = found.tree.path
        self.root = _parts(os.path.abspath(self.path)) or ("",)
        self._by_ending = collections.defaultdict(list)
        self._by_whole = collections.defaultdict(list)
        for name in found.entries:
            for parts in {_parts(name), _parts(name[: len(name) - len(suffix_of(name))])}:
                self._by_whole[parts].append(name)
                for start in range(1, len(parts)):
                    self._by_ending[parts[start:]].append(name)

    def matches(self, typed: str) -> tuple[Parts, list[str]]:
        """The folders that were typed above the images' own, and the images that fit the rest."""
        parts = _parts(typed)
        start = next((at for at in range(len(parts)) if parts[at:] in self._by_whole), None)
        found = self._by_ending.get(parts, []) if start is None else self._by_whole[parts[start:]]
        # Letter case decides only between files that differ in nothing else.
        same_case = [name for name in found if typed.replace("\\", "/").endswith(name)]
        return parts[: start or 0], same_case or found

    def is_elsewhere(self, typed: str, above: Parts, some_are_here: bool) -> bool:
        """Whether a row means another folder's file of the same name. A folder may have moved."""
        pairs = zip(reversed(above), reversed(self.root), strict=False)
        depth, differing = next(((n, p) for n, p in enumerate(pairs) if p[0] != p[1]), (0, None))
        if differing is None:
            return False
        kinds = list(map(split_kind, differing))
        if all(kinds) and kinds[0] != kinds[1]:
            return True
        tail = _typed_parts(typed)[len(above) - depth - 1 :]
        base = pathlib.Path(os.path.abspath(self.path)).parents[depth]
        twin, own = base.joinpath(*tail), self.path.joinpath(*tail[depth + 1 :])
        beside = os.path.exists(twin) and os.path.realpath(twin) != os.path.realpath(own)
        return beside or (some_are_here and depth == 0)


def _same_place(one: Parts, other: Parts) -> bool:
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))


def _typed_parts(path: str) -> Parts:
    return tuple(part for part in re.split(r"[/\\]+", path) if part not in ("", "."))


def _parts(path: str) -> Parts:
    return _typed_parts(unicodedata.normalize("NFKC", path).casefold())
