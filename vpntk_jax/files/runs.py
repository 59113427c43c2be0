"""The rules of an output folder: one writer at a time, and one spend of budget."""

import contextlib
import dataclasses
import json
import logging
import math
import os
import pathlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

import filelock

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.files import outputs
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.runtime import devices

PRIVACY_FILE = outputs.PRIVACY_FILE
STORED = ".safetensors"
RELEASE_FILE = "release.safetensors"
PROMPTS_FILE = "prompts.safetensors"
CLASSIFIER_FILE = "classifier.safetensors"
STORED_FILES = (RELEASE_FILE, PROMPTS_FILE, CLASSIFIER_FILE)

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def locked(out: storage.PathLike) -> Iterator[pathlib.Path]:
    """Makes the folder and keeps other runs out of it, so that two cannot both spend."""
    folder = pathlib.Path(out)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out must be a folder, and {folder} is a file")
    if not devices.is_leader():
        yield folder
        return
    folder.mkdir(parents=True, exist_ok=True)
    lock = folder / ".lock"
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"another run is writing to {folder}") from error
    with held, _without_durations(folder, lock):
        yield folder


@contextlib.contextmanager
def _without_durations(folder: pathlib.Path, lock: pathlib.Path) -> Iterator[None]:
    """Time spent on sensitive data tells its size, so no two time stamps may enclose any.

    What the first stage writes is all dated at its end, and what a later one does, at its start.
    """
    lock.touch()
    start, later = lock.stat().st_mtime_ns, (folder / PRIVACY_FILE).exists()
    os.utime(lock, (0, 0))  # A kill leaves it behind.
    try:
        yield
    finally:
        stamp = start if later else time.time_ns()
        with contextlib.suppress(PermissionError):  # Windows removes it when it is released.
            lock.unlink(missing_ok=True)
        for path in (*folder.iterdir(), folder):
            with contextlib.suppress(OSError):  # Another user's file.
                if path.lstat().st_mtime_ns >= start and not path.is_symlink():
                    os.utime(path, ns=(stamp, stamp))


def find(path: storage.PathLike, name: str) -> pathlib.Path:
    """`path` itself, or the file `name` in it if it is a folder."""
    path = pathlib.Path(path)
    return path / name if path.is_dir() else path


def keep_apart(data: object, out: storage.PathLike) -> None:
    """Results among the data would be read as data, and data among the results be published."""
    if not (isinstance(data, str | os.PathLike) and os.path.exists(data)):
        return
    sensitive, public = pathlib.Path(data).resolve(), pathlib.Path(out).resolve()
    if public.is_relative_to(sensitive):
        raise InputError(f"out ({out}) lies inside the sensitive data ({data}); choose another")
    if sensitive.is_relative_to(public):
        _log.warning("The sensitive data (%s) lies inside %s: do not publish it too", data, out)


def require_unspent(folder: pathlib.Path) -> None:
    drafts = (storage.draft_of(name).name for name in (RELEASE_FILE, CLASSIFIER_FILE))
    for name in (PRIVACY_FILE, *STORED_FILES, *drafts):
        if (folder / name).exists():
            raise InputError(
                f"{folder} holds the {name} of an earlier run; a new --out spends a new budget"
            )
    _require_no_strangers(folder)


def _require_no_strangers(folder: pathlib.Path) -> None:
    """Until a folder is a run's, files with a run's names are somebody else's."""
    _refuse_preview(folder)
    for name in ("report.html", "holdout.json"):
        outputs.require_replaceable(folder / name, lambda _: False)


def _refuse_preview(folder: pathlib.Path) -> None:
    if (folder / "preview.json").exists():
        raise InputError(
            f"{folder} holds a preview, whose real images would be published with the results; "
            "choose another --out"
        )


def warn_if_publishable(out: storage.PathLike) -> None:
    """For an un-noised result that is about to land among publishable files."""
    out = pathlib.Path(out).resolve()
    for folder in (out, *out.parents):
        if (folder / PRIVACY_FILE).exists():
            _log.warning("%s is sensitive: take it out of %s before publishing that", out, folder)


def require_same_release(folder: pathlib.Path, checksum: str, report: PrivacyReport) -> None:
    """A folder's privacy.json must cover all that is in it, so two spends never share one."""
    release, prompts, privacy = (folder / n for n in (RELEASE_FILE, PROMPTS_FILE, PRIVACY_FILE))
    if (
        (folder / CLASSIFIER_FILE).exists()
        or (release.exists() and storage.load(release, "release").checksum != checksum)
        or (
            prompts.exists()
            and storage.load(prompts, "prompts").header["fit"]["release"] != checksum
        )
        or (privacy.exists() and not _holds(privacy, report))
    ):
        raise InputError(f"{folder} holds the results of another spend; choose another --out")
    if not (release.exists() or prompts.exists() or privacy.exists()):
        _require_no_strangers(folder)


def reuse(path: pathlib.Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Accepts an earlier spend in place of a new one, if it has the settings that are wanted."""
    changes = [
        f"{name} was {stored[name]}, now {value}"
        for name, value in wanted.items()
        # One of ε and ρ is computed, and its last digits depend on the machine.
        if not (
            math.isclose(stored[name], value) if isinstance(value, float) else stored[name] == value
        )
    ]
    if changes:
        raise InputError(
            f"{path} was made with other settings ({'; '.join(changes)}); repeat them to reuse "
            "it, or choose a new --out, which spends a new budget"
        )
    # No file may hold a trace of the data, so a change in it cannot be noticed.
    _log.warning("Reusing %s and spending nothing; any change to the data since is ignored", path)


def write_privacy(folder: pathlib.Path, report: PrivacyReport) -> None:
    """The claim alone, so that runs with the same settings write the same file."""
    claim = dataclasses.replace(report, occasion=None)
    storage.write_bytes(folder / PRIVACY_FILE, storage.json_bytes(claim.to_json()))


def same_claim(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two privacy reports say the same, in whichever versions they were written."""
    try:
        return PrivacyReport.from_json(one) == PrivacyReport.from_json(other)
    except (AttributeError, KeyError, TypeError, ValueError):
        return False


def _holds(path: pathlib.Path, report: PrivacyReport) -> bool:
    is_json = outputs.json_with()
    return is_json(path) and same_claim(json.loads(path.read_bytes()), report.to_json())
