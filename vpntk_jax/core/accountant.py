"""A budget is spent once, and is on its ledger before anybody gets the result."""

import contextlib
import dataclasses
import functools
import logging
import secrets
import threading
from collections.abc import Iterator
from typing import Any

from vpntk_jax.boundary.spending import opened
from vpntk_jax.core.dataset import Dataset
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.privacy.budget import DEFAULT_DELTA, Budget, make_budget
from vpntk_jax.privacy.charging import NO_LEDGER, payer_for
from vpntk_jax.privacy.dossier import Dossier, dossier_from
from vpntk_jax.privacy.report import Occasion
from vpntk_jax.reports import cautions
from vpntk_jax.runtime import devices

_log = logging.getLogger(__name__)


class Accountant:
    """The budget of one release or one classifier. It refuses a second.

    A job that fails returns nothing, and spends nothing. The data decides whether the guarantee
    is for an image or for a person.

    Args:
      epsilon: the privacy budget. Give this or `rho`.
      rho: the budget in zCDP.
      delta: the chance that the guarantee fails; keep it below one over the data's size.
      neighbours: "add_remove" or "replace_one"; by default that of the method.
      ledger: a ledger's file, which is charged too, and refuses what it cannot afford. Without
        one, it is for you to add up what several accountants spend on the same persons.
      dossier: what the result's page says of the data, the purpose and the parties.
    """

    def __init__(
        self,
        *,
        epsilon: float | None = None,
        rho: float | None = None,
        delta: float = DEFAULT_DELTA,
        neighbours: str | None = None,
        ledger: storage.PathLike | None = None,
        dossier: Dossier | None = None,
    ):
        relation = "add_remove" if neighbours is None else neighbours
        self._budget = make_budget(epsilon=epsilon, rho=rho, delta=delta, neighbours=relation)
        self._neighbours, self._dossier = neighbours, dossier_from(dossier)
        self._payer = payer_for(NO_LEDGER if ledger is None else ledger, None)
        self._taken = threading.Lock()
        for weakness in cautions.about_budget(self._budget):
            _log.warning("%s", weakness)

    @property
    def spent(self) -> bool:
        return self._taken.locked()

    @contextlib.contextmanager
    def spending(
        self, data: Dataset, job: str, usual_neighbours: str = "add_remove"
    ) -> Iterator[Any]:
        """Opens the account of one of the core's jobs, whose result must wait until this ends."""
        if not self._taken.acquire(blocking=False):
            raise InputError(
                f"this accountant's epsilon = {self._budget.epsilon:.4g} is spent; a new one "
                "spends a new budget"
            )
        try:
            budget = self._budget_for(data, usual_neighbours)
            with devices.together():
                self._require_ready(budget)
            with opened(budget, functools.partial(self._occasion, budget, data)) as account:
                yield account
            with devices.together():
                self._charge(budget, job)
        except BaseException:
            self._taken.release()
            raise

    def _require_ready(self, budget: Budget) -> None:
        """Refuses before the work whatever would fail after it."""
        if devices.is_leader():
            self._payer.require_affordable(budget)
            self._payer.require_writable()

    def _budget_for(self, data: Dataset, usual_neighbours: str) -> Budget:
        neighbours = self._neighbours or usual_neighbours
        return dataclasses.replace(self._budget, neighbours=neighbours, unit=data.unit)

    def _occasion(self, budget: Budget, data: Dataset) -> Occasion:
        charged = self._payer.occasion(budget)
        return dataclasses.replace(charged, dossier=self._dossier, persons=data.identified_by)

    def _charge(self, budget: Budget, job: str) -> None:
        if devices.is_leader():  # There is no file to know the entry by.
            token = secrets.token_hex(32)
            self._payer.charge(budget, sha256=token, job=job, out="memory", note=self._dossier.note)
