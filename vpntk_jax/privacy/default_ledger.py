"""The ledger of a run that names none: one for each data set, in the user's state folder.

Their folders mirror the data's paths, so that a folder and its subfolders, which hold the same
persons, cannot come to have a budget each.
"""

import os
import pathlib
import urllib.parse

import platformdirs

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError

_LEDGER = "vpntk-ledger.json"
_POINTER = "vpntk-ledger.txt"  # The path of the ledger that a run on this data has named.


def state_folder() -> pathlib.Path:
    folder = platformdirs.user_state_path("vpntk-jax")
    storage.make_folder(folder, sensitive=True)
    return folder


def default_ledger(data: storage.PathLike) -> pathlib.Path:
    """The one that this data, or a folder above it, is charged to; or else a new one's place."""
    own = _folder_for(data)
    for folder in (own, *own.parents):
        if (folder / _LEDGER).is_file():
            return folder / _LEDGER
        if (folder / _POINTER).is_file():
            if not (named := _pointed(folder / _POINTER)).is_file():
                raise InputError(
                    f"earlier runs on {data} were charged to {named}, which is gone; say where it "
                    "is with --ledger"
                )
            return named
    for below in (*own.rglob(_LEDGER), *map(_pointed, own.rglob(_POINTER))):
        raise InputError(
            f"a part of {data} has been charged to the ledger {below}; name that one with "
            "--ledger, or another if the two are to have a budget each"
        )
    return own / _LEDGER


def remember(data: storage.PathLike, ledger: pathlib.Path) -> None:
    """So that forgetting --ledger does not start a second budget."""
    if not ledger.is_relative_to(state_folder().resolve()):
        storage.write_bytes(_folder_for(data) / _POINTER, os.fsencode(ledger), sensitive=True)


def _pointed(pointer: pathlib.Path) -> pathlib.Path:
    return pathlib.Path(os.fsdecode(pointer.read_bytes()))


def _folder_for(data: storage.PathLike) -> pathlib.Path:
    if not os.path.exists(data):  # Such as tfds:NAME, which is the same in every split.
        name = os.fspath(data).removesuffix(":train")
        return state_folder() / "ledgers" / "named" / urllib.parse.quote(name, safe="")
    path = pathlib.Path(data).resolve()
    drive = urllib.parse.quote(path.drive, safe="")
    return state_folder().joinpath("ledgers", "paths", drive, *path.parts[1:])
