"""A local path may name a user or a study. So a generator or a pool is published as its folder's
own name and a hash, and where it lies is noted on this machine alone."""

import contextlib
import hashlib
import os
import pathlib

import platformdirs

from vpntk_jax.disk import storage

ICGAN, POOL, FOLDER = "icgan:", "pool:", "folder:"


def published_name(spec: str) -> str:
    """Of a `spec` that is no built-in name. It leaves such a result as it is.

    >>> published_name("pool:/home/roe/public/"), published_name("../roe/scans64")
    ('pool:public', 'folder:scans64')
    """
    prefix, path = _parts(spec)
    whole = os.path.abspath(path) if path.endswith(".") else path
    return f"{prefix or FOLDER}{pathlib.PureWindowsPath(whole).name}"  # It takes either slash.


def remember(spec: str, digest: str) -> None:
    """It only saves a flag, so a state folder that cannot be written stops nothing."""
    prefix, path = _parts(spec)
    with contextlib.suppress(OSError):
        place = prefix + (os.path.abspath(path) if os.path.exists(path) else path)
        storage.write_bytes(_note(digest), os.fsencode(place), sensitive=True)


def remembered(digest: str) -> str | None:
    return os.fsdecode(note.read_bytes()) if (note := _note(digest)).is_file() else None


def _note(digest: str) -> pathlib.Path:
    name = hashlib.sha256(digest.encode()).hexdigest()  # A stored file could say anything.
    return platformdirs.user_state_path("vpntk-jax") / "generators" / name


def _parts(spec: str) -> tuple[str, str]:
    prefix = next((p for p in (ICGAN, POOL, FOLDER) if spec.startswith(p)), "")
    return prefix, spec.removeprefix(prefix)
