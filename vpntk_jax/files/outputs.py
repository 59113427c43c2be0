"""No command replaces a file that is not its own kind of output."""

import json
import pathlib
from collections.abc import Callable

from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError

Recogniser = Callable[[pathlib.Path], bool]

PRIVACY_FILE = "privacy.json"
# A run's own files, whose names no other command may take in that run's folder.
_OF_A_RUN = ("report.html", "holdout.json", "labels.csv", "grid.png", "features.npz")
_START = 1 << 16  # The bytes in which a mark is looked for.


def claim(path: PathLike, suffix: str, is_own: Recogniser) -> None:
    """Call before the work, for each file that it will write. Makes the file's folder."""
    path = pathlib.Path(path)
    name, in_a_run = path.name.lower(), (path.parent / PRIVACY_FILE).exists()
    reserved = name == PRIVACY_FILE or (in_a_run and name in _OF_A_RUN)
    if reserved or path.is_dir() or path.suffix.lower() != suffix:
        raise InputError(f"out must name a {suffix} file of its own, not {path}")
    require_replaceable(path, is_own)
    path.parent.mkdir(parents=True, exist_ok=True)


def require_replaceable(path: pathlib.Path, is_own: Recogniser) -> None:
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_own(path))):
        raise InputError(
            f"{path} exists, and is not an earlier output of this command, so it will not be "
            "replaced; move it or choose another --out"
        )


def starts_with(*marks: bytes) -> Recogniser:
    return lambda path: _start(path).startswith(marks)


def mentions(mark: bytes) -> Recogniser:
    """For a mark near the file's start."""
    return lambda path: mark in _start(path)


def json_with(*keys: str) -> Recogniser:
    def is_own(path: pathlib.Path) -> bool:
        try:
            content = json.loads(path.read_bytes())
        except ValueError:
            return False
        return isinstance(content, dict) and content.keys() >= set(keys)

    return is_own


is_page = mentions(b"default-src 'none'; img-src data:")  # Every version's pages have this policy.


def _start(path: pathlib.Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START)
