"""Matches the rows of a table to image files."""

import collections
import os
import pathlib
import re
import unicodedata
from collections.abc import Collection, Sequence

from vpntk_jax.data.formats.kinds import suffix_of
from vpntk_jax.data.labels.joining import merged, without_rows
from vpntk_jax.data.labels.labelling import Column
from vpntk_jax.data.labels.spelling import identifier_key
from vpntk_jax.data.labels.spreadsheets import Table
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources.image_files import Catalogue, Entry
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
    place = file_column(reading).place(table.header, table.name)
    places = {column: column.place(table.header, table.name) for column in columns}
    if not table.rows:
        raise InputError(f"the label table {table.name} has no rows below its header")
    elsewhere = {part for name in other_splits for part in _parts(name)}
    own = _parts(found.tree.path.name)
    typed = {
        line: row[place]
        for line, row in table.rows.items()
        if not elsewhere or own[0] in (parts := _parts(row[place])) or elsewhere.isdisjoint(parts)
    }
    lines = _lines_by_file(typed, _Finder(found.tree.path, found.entries), table)
    if found.left_out:  # The row of a mask or a scout is no missing file.
        others = _Finder(found.tree.path, found.left_out)
        lines = {n: at for n, at in lines.items() if n in found.entries or not others.matches(n)[1]}
    missing = {  # So that no row can reach outside the folder.
        name: Entry("pictures", problem=f"{table.unit} {at[0]} names it, but it is not there")
        for name, at in lines.items()
        if name not in found.entries
    }
    files = [name for name in found.entries if name in lines] + sorted(missing)
    if not files:
        raise InputError(f"{table.name} names no image in {found.tree.path}")
    unlisted = [name for name in found.entries if name not in lines]
    notes = without_rows(unlisted, len(found.entries), f"have no row in {table.name}", reading)
    rows = [merged(table, lines[name], places, name, reading) for name in files]
    cells = {column: [row[at] for row in rows] for at, column in enumerate(places)}
    found = found._replace(entries=found.entries | missing, notes=[*found.notes, *notes])
    return found, files, dict(cells)


def _lines_by_file(typed: dict[int, str], finder: "_Finder", table: Table) -> dict[str, list[int]]:
    lines: dict[str, list[int]] = {}
    above: dict[int, Parts] = {}
    passed_over: dict[str, tuple[int, str]] = {}
    for line, text in typed.items():
        if not text:
            raise InputError(f"{table.unit} {line} of {table.name} names no file")
        above[line], matches, others = finder.matches(text)
        if len(matches) > 1:
            raise InputError(
                f"{text} on {table.unit} {line} of {table.name} fits {listed(matches)}"
            )
        name = matches[0] if matches else text
        passed_over |= dict.fromkeys(others, (line, name))
        lines.setdefault(name, []).append(line)
        if not _same_place(above[first := lines[name][0]], above[line]):
            raise InputError(
                f"{table.unit}s {first} and {line} of {table.name} name two files, {typed[first]} "
                f"and {text}, and both fit {name}; {_REMEDY}"
            )
    # A closer fit wins only over a file that has its own row, or a new file could take a row.
    for other, (line, name) in passed_over.items():
        if other not in lines:
            raise InputError(
                f"{typed[line]} on {table.unit} {line} of {table.name} fits {name}, {other}; give "
                "each a row with its whole path, or take one out of the folder"
            )
    folders = set(above.values())
    some_are_here = any(parts and parts[-1] == finder.root[-1] for parts in folders)
    for line, parts in above.items():
        if parts in folders:
            folders.remove(parts)
            if finder.is_elsewhere(typed[line], parts, some_are_here):
                raise InputError(
                    f"{table.unit} {line} of {table.name} names {typed[line]}, which is in another "
                    f"folder than {finder.path}; {_REMEDY}"
                )
    return lines


_REMEDY = "give the folder above as --data, and choose among its folders with --split"


class _Finder:
    """Finds an image by the end of its path, however the rest was typed."""

    def __init__(self, path: pathlib.Path, names: Collection[str]):
        self.path = path
        self.root = _parts(os.path.abspath(path)) or ("",)
        self._by_ending = collections.defaultdict(list)
        self._by_whole = collections.defaultdict(list)
        self._by_number = collections.defaultdict(list)
        for name in names:
            bare = _parts(name[: len(name) - len(suffix_of(name))])
            for parts in {_parts(name), bare}:
                self._by_whole[parts].append(name)
                for start in range(1, len(parts)):
                    self._by_ending[parts[start:]].append(name)
            if bare and bare[-1].isdecimal():
                self._by_number[identifier_key(bare[-1])].append(name)

    def matches(self, typed: str) -> tuple[Parts, list[str], list[str]]:
        """The folders that were typed above the images' own, the images that fit the rest best,
        and those that fit less well."""
        parts = _parts(typed)
        starts = [at for at in range(len(parts)) if parts[at:] in self._by_whole]
        fits = [self._by_whole[parts[at:]] for at in starts] + [self._by_ending.get(parts, [])]
        if typed[:1].isdecimal():  # A spreadsheet turns 007 into 7.
            fits.append(self._by_number.get(identifier_key(typed), []))
        best = next(filter(None, fits), [])
        # Letter case decides only between files that differ in nothing else.
        best = [name for name in best if typed.replace("\\", "/").endswith(name)] or best
        chosen = set(best)
        others = [name for names in fits for name in names if name not in chosen]
        return parts[: min(starts, default=0)], best, others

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
