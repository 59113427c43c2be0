"""The rules of an output folder: one writer at a time, and one spend of budget."""

import contextlib
import json
import os
import pathlib
import re
import time
from collections.abc import Iterator

import filelock

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.files import inventory, outputs
from vpntk_jax.privacy.report import PrivacyReport, same_claim
from vpntk_jax.runtime import devices

PRIVACY_FILE = outputs.PRIVACY_FILE
STORED = ".safetensors"
RELEASE_FILE, PROMPTS_FILE, CLASSIFIER_FILE = STORED_FILES = inventory.STORED_FILES

_NO_PATH = re.compile("none|tfds:.*")  # No ledger, and a catalogue's data set.


def claim_run(out: storage.PathLike, *sensitive: object) -> None:
    """Call before reading anything: `out` must hold one run's own files, and nothing else.

    `sensitive` is the data, its label tables, the holdout and the ledger, which must all lie
    apart from `out`. What is no path is passed over.
    """
    _require_apart(out, *sensitive)
    inventory.require_only_ours(pathlib.Path(out))


def _require_apart(out: storage.PathLike, *sensitive: object) -> None:
    outputs.require_folder(out)
    outputs.require_outside(out, *sensitive)
    for path in sensitive:
        is_path = isinstance(path, str | os.PathLike) and not _NO_PATH.fullmatch(str(path))
        if is_path and outputs.lies_in(str(path), out):
            raise InputError(
                f"{path} is sensitive, and lies inside --out ({out}), all of which is published; "
                "choose another --out"
            )
    for form in (os.path.abspath(out), os.path.realpath(out)):
        if around := outputs.publishable_folder(os.path.dirname(form)):
            raise InputError(
                f"{out} lies in {around}, which may hold only its own run's files; choose "
                "another --out"
            )


@contextlib.contextmanager
def locked(out: storage.PathLike) -> Iterator[pathlib.Path]:
    """Makes the folder and keeps other runs out of it, so that two cannot both spend.

    Refuses a folder with any file that is not its run's.
    """
    folder = pathlib.Path(out)
    _require_apart(folder)
    if not devices.is_leader():
        yield folder
        return
    inventory.require_only_ours(folder)  # First, so that a refused folder is left as it was.
    folder.mkdir(parents=True, exist_ok=True)
    lock = folder / inventory.LOCK_FILE
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"another run is writing to {folder}") from error
    with held, _without_durations(folder, lock):
        inventory.remove_stale(folder)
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


def require_unspent(folder: pathlib.Path) -> None:
    drafts = (storage.draft_of(name).name for name in (RELEASE_FILE, CLASSIFIER_FILE))
    for name in (PRIVACY_FILE, *STORED_FILES, *drafts):
        if (folder / name).exists():
            raise InputError(
                f"{folder} holds the {name} of an earlier run; a new --out spends a new budget"
            )


def require_same_release(
    folder: pathlib.Path, checksum: str, report: PrivacyReport, *, keeps_samples: bool = False
) -> None:
    """A folder's privacy.json must cover all that is in it, so two spends never share one.

    Samples alone do not tell their release, so a stage that `keeps_samples` may not join them.
    """
    release, prompts, privacy = (folder / n for n in (RELEASE_FILE, PROMPTS_FILE, PRIVACY_FILE))
    if (
        (folder / CLASSIFIER_FILE).exists()
        or (release.exists() and storage.load(release, "release").checksum != checksum)
        or (
            prompts.exists()
            and storage.load(prompts, "prompts").header["fit"]["release"] != checksum
        )
        or (privacy.exists() and not _holds(privacy, report))
        or (
            keeps_samples
            and inventory.has_samples(folder)
            and not (release.exists() or prompts.exists())
        )
    ):
        raise InputError(f"{folder} holds the results of another spend; choose another --out")


def write_privacy(folder: pathlib.Path, report: PrivacyReport) -> None:
    """The claim alone, so that runs with the same settings write the same file."""
    storage.write_bytes(folder / PRIVACY_FILE, storage.json_bytes(report.claim.to_json()))


def _holds(path: pathlib.Path, report: PrivacyReport) -> bool:
    is_json = outputs.json_with()
    return is_json(path) and same_claim(json.loads(path.read_bytes()), report.to_json())
