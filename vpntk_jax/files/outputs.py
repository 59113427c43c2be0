"""Where a command may write: never over another's file, and nothing stray in a run's folder."""

import csv
import json
import os
import pathlib
from collections.abc import Callable, Collection

from vpntk_jax.disk import storage, tables
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError

Recogniser = Callable[[pathlib.Path], bool]

PRIVACY_FILE = "privacy.json"
_START = 1 << 16  # The bytes in which a mark is looked for.


def claim_sensitive(path: PathLike, suffix: str, is_own: Recogniser) -> None:
    """Call before the work, for each file that is not to be published. Makes the file's folder.

    Then write the file with `sensitive=True`.
    """
    _claim(pathlib.Path(path), suffix, is_own)
    require_unpublished(path)
    storage.make_folder(pathlib.Path(path).parent, sensitive=True)


def claim_sensitive_folder(path: PathLike, *data: object) -> None:
    """The same for a folder, which is made by its first file. It must lie outside the `data`."""
    require_folder(path)
    require_unpublished(path)
    require_outside(path, *data)


def claim(path: PathLike, suffix: str, is_own: Recogniser, *, run: PathLike | None = None) -> None:
    """For a publishable file. Of all runs' folders it may join only `run`, that it is made from."""
    path = pathlib.Path(path)
    _claim(path, suffix, is_own)
    folder = publishable_folder(path)
    if folder and not (run and path.resolve().parent == pathlib.Path(run).resolve()):
        raise InputError(
            f"{path} lies in {folder}, which may hold only its own run's files; choose "
            "another --out"
        )
    storage.make_folder(path.parent)


def _claim(path: pathlib.Path, suffix: str, is_own: Recogniser) -> None:
    if path.name.lower() == PRIVACY_FILE or path.is_dir() or path.suffix.lower() != suffix:
        raise InputError(f"out must name a {suffix} file of its own, not {path}")
    require_replaceable(path, is_own)


def publishable_folder(path: PathLike) -> pathlib.Path | None:
    """The run's folder that `path` is, or lies in: as it is typed, or where its links lead."""
    for form in (pathlib.Path(os.path.abspath(path)), pathlib.Path(os.path.realpath(path))):
        for folder in (form, *form.parents):
            if os.path.isfile(claim := folder / PRIVACY_FILE) and not _is_other_json(claim):
                return folder
    return None


def _is_other_json(path: pathlib.Path) -> bool:
    """A damaged claim still marks its folder; another program's privacy.json does not."""
    return os.access(path, os.R_OK) and json_with()(path) and not json_with("mechanisms")(path)


def require_unpublished(path: PathLike) -> None:
    if folder := publishable_folder(path):
        raise InputError(
            f"{path} would be sensitive, and {folder} is a run's folder, which is published; "
            "choose a place outside it"
        )


def require_folder(path: PathLike) -> None:
    if os.path.lexists(path) and not os.path.isdir(path):
        raise InputError(f"out must be a folder, and {path} is a file")


def require_outside(out: PathLike, *data: object) -> None:
    """Results among the data would be read as data. What is no path is passed over."""
    for path in data:
        if isinstance(path, str | os.PathLike) and os.path.exists(path) and lies_in(out, path):
            raise InputError(f"out ({out}) lies inside the sensitive data ({path}); choose another")


def lies_in(path: PathLike, folder: PathLike) -> bool:
    """As typed, or where links lead."""
    forms = (os.path.abspath, os.path.realpath)
    return any(pathlib.Path(form(path)).is_relative_to(form(folder)) for form in forms)


def require_replaceable(path: pathlib.Path, is_own: Recogniser) -> None:
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_own(path))):
        raise InputError(
            f"{path} exists, and is not an earlier output of this command, so it will not be "
            "replaced; move it or choose another --out"
        )


def starts_with(*marks: bytes) -> Recogniser:
    return lambda path: _start(path).startswith(marks)


def csv_with(
    is_header: Callable[[list[str]], object], is_row: Callable[[dict[str, str]], object]
) -> Recogniser:
    """For a table whose whole header and every row are as we write them.

    `is_row` gets the cells by heading, and may raise ValueError, as `float` does.
    """

    def is_own(path: pathlib.Path) -> bool:
        with path.open(encoding="utf-8", newline="") as file:
            rows = (list(map(tables.original_text, row)) for row in csv.reader(file, strict=True))
            try:
                header = next(rows, [])
                named = (dict(zip(header, row, strict=True)) for row in rows)
                return bool(header and is_header(header)) and all(map(is_row, named))
            except (ValueError, csv.Error):
                return False

    return is_own


def mentions(mark: bytes) -> Recogniser:
    """For a mark near the file's start."""
    return lambda path: mark in _start(path)


def json_with(*keys: str, optional: Collection[str] | None = None) -> Recogniser:
    """For an object with all `keys`; with `optional`, it may have no others but those."""

    def is_own(path: pathlib.Path) -> bool:
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            return False
        if not (isinstance(content, dict) and content.keys() >= set(keys)):
            return False
        return optional is None or content.keys() <= {*keys, *optional}

    return is_own


is_page = mentions(b"default-src 'none'; img-src data:")  # Every version's pages have this policy.


def _start(path: pathlib.Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START)
