"""The rules of an output folder: one writer at a time, and one spend of budget."""

import contextlib
import json
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import filelock

from vpntk_jax import storage
from vpntk_jax.errors import InputError

PRIVACY_FILE = "privacy.json"
RELEASE_FILE = "release.safetensors"
PROMPTS_FILE = "prompts.safetensors"
CLASSIFIER_FILE = "classifier.safetensors"


@contextlib.contextmanager
def locked(out: storage.PathLike) -> Iterator[pathlib.Path]:
    """Makes the folder and keeps other runs out of it, so that two cannot both spend."""
    folder = pathlib.Path(out)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out must be a folder, and {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"another run is writing to {folder}") from error
    with lock:
        yield folder


def find(path: storage.PathLike, name: str) -> pathlib.Path:
    """`path` itself, or the file `name` in it if it is a folder."""
    path = pathlib.Path(path)
    return path / name if path.is_dir() else path


def require_unspent(folder: pathlib.Path) -> None:
    for name in (PRIVACY_FILE, RELEASE_FILE, PROMPTS_FILE, CLASSIFIER_FILE):
        if (folder / name).exists():
            raise InputError(
                f"{folder} holds the {name} of an earlier run; a new --out spends a new budget"
            )


def require_same_settings(
    path: pathlib.Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]
) -> None:
    changes = [
        f"{name} was {stored.get(name)}, now {value}"
        for name, value in json.loads(json.dumps(wanted)).items()
        if stored.get(name) != value
    ]
    if changes:
        raise InputError(
            f"{path} was made with other settings ({'; '.join(changes)}); repeat them to reuse "
            "it, or choose a new --out, which spends a new budget"
        )


def write_privacy(folder: pathlib.Path, report: Mapping[str, Any]) -> None:
    storage.write_json(folder / PRIVACY_FILE, report)
