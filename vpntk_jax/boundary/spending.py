"""The one way in which a job spends a budget: once for a folder, and on the ledger first."""

import contextlib
import hashlib
import pathlib
import shutil
from collections.abc import Callable, Iterator

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.files import runs
from vpntk_jax.privacy import ledger as ledgers
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import Budget
from vpntk_jax.runtime import devices

_SPARE_BYTES = 10_000_000


@contextlib.contextmanager
def spend(
    path: pathlib.Path,
    budget: Budget,
    ledger: storage.PathLike | None,
    *,
    make: Callable[[Account], bytes],
    accept_earlier: Callable[[pathlib.Path], None],
    expected_bytes: int = 0,
    note: str | None = None,
) -> Iterator[None]:
    """Writes what `make` returns to `path`, unless that exists. The folder stays locked inside.

    The result goes to a draft, the ledger is charged, and only then is the draft renamed. So a
    run that stops earlier costs nothing, and one that stops later leaves its result to a rerun.
    """
    ledger = None if ledger == "none" else ledger
    if note is not None and not (ledger is not None and isinstance(note, str)):
        raise InputError("a note is text for the ledger's entry, so it needs --ledger")
    draft = storage.draft_of(path)
    if ledger is not None and not (path.exists() or draft.exists()):
        ledgers.require_room(ledger, budget)
    with devices.together(), runs.locked(path.parent):
        found = path if path.exists() else draft if storage.is_whole(draft, path.stem) else None
        devices.wait_for_every_host()  # All have looked before the leader moves anything.
        if found is not None:
            accept_earlier(found)
        else:
            if devices.is_leader():
                _require_ready(draft, budget, ledger, expected_bytes)
            devices.wait_for_every_host()
            with devices.above_the_boundary(), devices.together(in_step=True):
                content = make(Account(budget, None, lambda: ledgers.occasion(ledger, budget)))
            if devices.is_leader():
                storage.write_draft(path, content)
        if devices.is_leader():
            if ledger is not None:
                _charge(ledger, budget, path, found or draft, note, fresh=found is None)
            if found != path:
                storage.adopt_draft(path)
        devices.wait_for_every_host()
        yield


def _require_ready(
    draft: pathlib.Path, budget: Budget, ledger: storage.PathLike | None, expected_bytes: int
) -> None:
    """Refuses before the work whatever would fail after it."""
    draft.unlink(missing_ok=True)  # Cut short, and so never charged.
    runs.require_unspent(draft.parent)
    if ledger is not None:
        ledgers.require_room(ledger, budget)
        ledgers.require_writable(ledger)
    if shutil.disk_usage(draft.parent).free < expected_bytes + _SPARE_BYTES:
        raise InputError(f"the disk of {draft.parent} is too full for the result")


def _charge(
    ledger: storage.PathLike,
    budget: Budget,
    path: pathlib.Path,
    file: pathlib.Path,
    note: str | None,
    fresh: bool,
) -> None:
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    try:
        ledgers.charge(
            ledger, budget, job=path.stem, out=str(path.parent), sha256=digest, note=note
        )
    except BaseException:
        # A result that was not paid for must not stay. An earlier one may be on another ledger.
        if fresh and not ledgers.knows(ledger, digest):
            file.unlink()
        raise
