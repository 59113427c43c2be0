"""A spend whose result goes to a folder: once for that folder, and on the ledger first.

The result's receipt is written, then its draft; the ledger is charged; and only then is the draft
renamed. So a run that stops earlier costs nothing, and one that stops later leaves its result to
a rerun.
"""

import contextlib
import dataclasses
import hashlib
import logging
import math
import pathlib
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import filelock
import numpy as np

from vpntk_jax.boundary import spending
from vpntk_jax.core.accountant import Accountant
from vpntk_jax.core.dataset import Dataset
from vpntk_jax.data.labels.classes import split_names
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.files import runs
from vpntk_jax.files.holdout import HOLDOUT_FILE
from vpntk_jax.privacy.budget import Budget
from vpntk_jax.privacy.charging import payer_for
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.runtime import devices

_SPARE_BYTES = 10_000_000
_FINGERPRINT_FILE = "fingerprint"
_WAYS_ON = "choose a new --out, which spends a new budget"

_log = logging.getLogger(__name__)


class Payment(Accountant):
    """The commands' accountant. Inside `into`, call `reuse` if there is an `earlier` result, and
    else give this to a job and `deliver` what it makes.

    Args:
      source: what the user named as data, which picks the ledger if `ledger` is None.
      ledger: a ledger's file, or "none".
      **terms: as for `Accountant`.
    """

    earlier: pathlib.Path | None = None

    def __init__(self, source: object, ledger: storage.PathLike | None, **terms: Any):
        super().__init__(**terms)
        self._payer = payer_for(ledger, source)

    @contextlib.contextmanager
    def into(
        self,
        path: pathlib.Path,
        data: Dataset,
        holdout: Dataset | None = None,
        *,
        usual_neighbours: str = "add_remove",
        expected_bytes: int = 0,
        groups: Sequence[str] = (),
    ) -> Iterator[Self]:
        """Keeps the folder of `path` locked. The job leaves the share of a `holdout`
        for `score_holdout`, which also scores these `groups` apart."""
        self._groups = split_names(groups)
        self._path, self._data, self._holdout = path, data, holdout
        self._due, self._expected_bytes = self._budget_for(data, usual_neighbours), expected_bytes
        draft = storage.draft_of(path)
        runs.claim_run(path.parent, self._payer.ledger)
        if holdout is not None:
            spending.require_scorable(data.examples, holdout.examples, self._groups)
        if not (path.exists() or draft.exists()):
            self._payer.require_affordable(self._due)
        with devices.together(), runs.locked(path.parent):
            whole = path.exists() or storage.is_whole(draft, path.stem)
            self.earlier = None if not whole else path if path.exists() else draft
            devices.wait_for_every_host()  # All have looked before the leader moves anything.
            yield self

    @contextlib.contextmanager
    def spending(
        self, data: Dataset, job: str, usual_neighbours: str = "add_remove"
    ) -> Iterator[Any]:
        with super().spending(data, job, usual_neighbours) as account:
            if self._holdout is not None:
                spending.reserve_holdout(
                    account, data.examples, self._holdout.examples, self._groups
                )
            yield account

    def deliver(self, content: bytes) -> None:
        fingerprint, digest = self._fingerprint(), hashlib.sha256(content).hexdigest()
        if devices.is_leader():
            receipt = self._payer.receipts / digest
            storage.write_bytes(receipt / _FINGERPRINT_FILE, fingerprint, sensitive=True)
            storage.write_draft(self._path, content)
            self._adopt_draft(digest)
        devices.wait_for_every_host()

    def reuse(
        self, report: PrivacyReport, stored: Mapping[str, Any], wanted: Mapping[str, Any]
    ) -> None:
        """Accepts the earlier result, if it has the `wanted` settings and is of the same data."""
        assert self.earlier is not None
        _require_settings(
            self._path, {**vars(report), **stored}, {**dataclasses.asdict(self._due), **wanted}
        )
        digest, is_draft = _digest(self.earlier), self.earlier != self._path
        fingerprint = self._fingerprint()
        devices.wait_for_every_host()
        if devices.is_leader():
            kept = self._payer.receipts / digest / _FINGERPRINT_FILE
            if is_draft and self._payer.has_paid(digest):  # Whatever else is wrong, it is theirs.
                storage.adopt_draft(self._path)
                is_draft = False
            if not kept.is_file():
                raise InputError(_of_unknown_origin(self._path, is_draft))
            if kept.read_bytes() != fingerprint:
                raise InputError(
                    f"{self._path} was made from other data, or with another holdout; {_WAYS_ON}"
                )
            if is_draft:
                self._adopt_draft(digest)
            self._record(digest)  # Should the ledger have been made afresh.
            _log.info("Reusing %s, which was made from the same data", self._path)
        devices.wait_for_every_host()

    def restated(self, report: PrivacyReport) -> PrivacyReport:
        """An earlier result's claim with this run's words, so a typo in a title is mended free."""
        return report.with_dossier(self._dossier)

    def score_holdout(
        self,
        report: PrivacyReport,
        model: str,
        predictor: Callable[[Any], np.ndarray],
        **deciding: Any,
    ) -> None:
        """Writes holdout.json. The one answer that was paid for is kept with the receipt, so a
        rerun or a copy of the folder gets the same, and a kill before it loses nothing."""
        assert self._holdout is not None
        receipt = self._payer.receipts / _digest(self._path)
        with filelock.FileLock(receipt / ".lock"):
            if not (receipt / HOLDOUT_FILE).exists():
                held = spending.paid_holdout(report, self._holdout.examples, self._groups)
                held.score(receipt, model, predictor, **deciding)
        storage.write_bytes(
            self._path.with_name(HOLDOUT_FILE), (receipt / HOLDOUT_FILE).read_bytes()
        )

    def _require_ready(self, budget: Budget) -> None:
        if self.earlier is not None or budget != self._due:
            raise RuntimeError("this is not the spend that `into` has prepared")
        if devices.is_leader():
            folder = self._path.parent
            storage.draft_of(self._path).unlink(missing_ok=True)  # Cut short, so never charged.
            runs.require_unspent(folder)
            storage.make_folder(self._payer.receipts, sensitive=True)
            if shutil.disk_usage(folder).free < self._expected_bytes + _SPARE_BYTES:
                raise InputError(f"the disk of {folder} is too full for the result")
        super()._require_ready(budget)

    def _charge(self, budget: Budget, job: str) -> None:
        """Left to `deliver`, since a kill must not come between a charge and its result."""

    def _record(self, digest: str) -> None:
        job, out = self._path.stem, str(self._path.parent)
        self._payer.charge(self._due, sha256=digest, job=job, out=out, note=self._dossier.note)

    def _adopt_draft(self, digest: str) -> None:
        try:
            self._record(digest)
        except BaseException:
            if not self._payer.has_paid(digest):  # A result that was not paid for must not stay.
                storage.draft_of(self._path).unlink()
            raise
        storage.adopt_draft(self._path)

    def _fingerprint(self) -> bytes:
        parts = (part.examples.fingerprint for part in (self._data, self._holdout) if part)
        return " ".join(parts).encode()


def _digest(file: pathlib.Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _of_unknown_origin(path: pathlib.Path, is_draft: bool) -> str:
    if is_draft:
        return (
            f"{path.parent} holds the draft of a run that this ledger has not paid for, so publish "
            f"nothing of it; repeat that run with its own --data and --ledger, or {_WAYS_ON}"
        )
    return (
        f"{path} was made from other data, under another --ledger or by an earlier version, so it "
        f"cannot stand for this run; go on from it with `fit`, `sample` or `predict`, or {_WAYS_ON}"
    )


def _require_settings(
    path: pathlib.Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]
) -> None:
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
            f"it, or {_WAYS_ON}"
        )
