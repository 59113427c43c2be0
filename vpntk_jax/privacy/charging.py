"""Which ledger a run is charged to, and what is kept beside that ledger."""

import dataclasses
import os
import pathlib

from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.privacy import ledger as ledgers
from vpntk_jax.privacy.budget import Budget
from vpntk_jax.privacy.default_ledger import default_ledger, remember, state_folder
from vpntk_jax.privacy.report import Occasion

NO_LEDGER = "none"


@dataclasses.dataclass(frozen=True)
class Payer:
    """Made by `payer_for`."""

    ledger: pathlib.Path | None  # None by the user's explicit choice.
    data: storage.PathLike | None = None
    is_default: bool = False

    @property
    def _is_unopened(self) -> bool:
        """A default ledger is made by its first charge, so a run that fails fixes no total."""
        return self.ledger is None or (self.is_default and not self.ledger.exists())

    def require_affordable(self, budget: Budget) -> None:
        if self.ledger is not None and not self._is_unopened:
            ledgers.require_affordable(self.ledger, budget)

    def require_writable(self) -> None:
        if self.ledger is not None and not self._is_unopened:
            ledgers.require_writable(self.ledger)

    def occasion(self, budget: Budget) -> Occasion:
        if self.ledger is None:
            return ledgers.occasion(None, budget)
        ledger = ledgers.Ledger(budget) if self._is_unopened else ledgers.read(self.ledger)
        return ledgers.occasion(ledger, budget)

    def has_paid(self, sha256: str) -> bool:
        return self.ledger is not None and ledgers.knows(self.ledger, sha256)

    def charge(self, budget: Budget, *, sha256: str, job: str, out: str, note: str | None) -> None:
        if self.ledger is None:
            return
        if self.data is not None:
            remember(self.data, self.ledger.resolve())
        if self._is_unopened:
            storage.make_folder(self.ledger.parent, sensitive=True)
            ledgers.create(self.ledger, budget)
        ledgers.charge(self.ledger, budget, sha256=sha256, job=job, out=out, note=note)

    @property
    def receipts(self) -> pathlib.Path:
        """For what must be known of each result, and can never be published with it."""
        if self.ledger is None:
            return state_folder() / "receipts"
        ledger = self.ledger.resolve()
        return ledger.with_name(f".{ledger.name}.receipts")


def payer_for(ledger: storage.PathLike | None, data: object) -> Payer:
    """`data` is what the user named: a path, a data set's name, or arrays."""
    named = data if isinstance(data, str | os.PathLike) else None
    if ledger == NO_LEDGER:
        return Payer(None)
    if ledger is not None:
        return Payer(pathlib.Path(ledger), named)
    if named is None:
        raise InputError(
            "arrays have no path to keep a ledger for; give ledger=FILE, which `budget` creates, "
            f'or ledger="{NO_LEDGER}" if they are public or you keep the account yourself'
        )
    return Payer(default_ledger(named), is_default=True)
