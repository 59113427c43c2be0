"""Questions about budgets: conversions, a ledger's balance, and whether a run's claim holds."""

import dataclasses
import itertools
import logging
import os
import pathlib
from typing import Any

import dp_accounting

from vpntk_jax.auditing.claims import checked_claim
from vpntk_jax.disk import storage
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, require_positive
from vpntk_jax.files import outputs
from vpntk_jax.privacy import ledger as ledgers
from vpntk_jax.privacy.budget import DEFAULT_DELTA, make_budget
from vpntk_jax.privacy.charging import NO_LEDGER
from vpntk_jax.privacy.default_ledger import default_ledger
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.reports import cautions
from vpntk_jax.reports.ledger import claim_ledger_page as claim_ledger_page
from vpntk_jax.reports.ledger import write_ledger_page as write_ledger_page

_log = logging.getLogger(__name__)


def convert(
    epsilon: float | None, rho: float | None, sigma: float | None, delta: float = DEFAULT_DELTA
) -> dict[str, float]:
    """All three, from the one that is given. `sigma` is one Gaussian's noise over sensitivity."""
    if sigma is not None:
        require_positive("sigma", sigma)
        rho = 0.5 / sigma / sigma
    same = make_budget(epsilon=epsilon, rho=rho, delta=delta)
    sigma = (2 * same.rho) ** -0.5
    return {"epsilon": same.epsilon, "delta": same.delta, "rho": same.rho, "sigma": sigma}


def ledger_for(ledger: PathLike | None, data: PathLike | None, *, must_exist: bool) -> PathLike:
    """`ledger`, or else the default one of `data`."""
    if ledger == NO_LEDGER:
        raise InputError(f"--ledger={NO_LEDGER} keeps no account; name a ledger's file")
    if ledger is not None:
        if pathlib.Path(ledger).is_dir():
            raise InputError(f"--ledger is a file, and {ledger} a folder; for data, use --data")
        return ledger
    if not (isinstance(data, str | os.PathLike) and _names_data(data)):
        raise InputError(f"no such data: {data}")
    path = default_ledger(data)
    if must_exist and not path.exists():
        raise InputError(
            f"no run on {data} has been charged to a ledger; --total_epsilon alone creates one"
        )
    return path


def _names_data(data: PathLike) -> bool:
    """Or a mistyped path would get a ledger that no run ever meets."""
    return os.path.exists(data) or os.fspath(data).startswith("tfds:")


def create_ledger(path: PathLike, total_epsilon: float, **terms: Any) -> None:
    outputs.require_unpublished(path)
    ledgers.create(path, make_budget(epsilon=total_epsilon, **terms))
    _warn_of_total(path)


def raise_total(path: PathLike, total_epsilon: float) -> None:
    ledgers.read(path)  # A mistyped path is refused before its folder and lock are made.
    ledgers.raise_total(path, total_epsilon)
    _warn_of_total(path)


def _warn_of_total(path: PathLike) -> None:
    total, when = ledgers.read(path).total, "Once this total is spent, at"
    for weakness in cautions.about_total(total.epsilon, total.delta, total.rho, when):
        _log.warning("%s", weakness)


def balance(path: PathLike) -> dict[str, Any]:
    ledger = ledgers.read(path)
    so_far = itertools.accumulate(entry.rho for entry in ledger.entries)
    spent = ledger.epsilon_of(ledger.rho_spent)
    return dataclasses.asdict(ledger.total) | {
        "ledger": os.fspath(path),
        "epsilon_spent": spent,
        "rho_spent": ledger.rho_spent,
        "epsilon_left": ledger.epsilon_left,
        "rho_left": ledger.rho_left,
        "weak_protection": cautions.about_total(spent, ledger.total.delta, ledger.rho_spent),
        "spends": [
            dataclasses.asdict(entry)
            | {"epsilon": ledger.epsilon_of(entry.rho), "epsilon_so_far": ledger.epsilon_of(rho)}
            for entry, rho in zip(ledger.entries, so_far, strict=True)
        ],
    }


def check_run(run: PathLike) -> dict[str, Any]:
    """The independent check of a claim and its folder, and why a true claim may protect little."""
    path = pathlib.Path(run)
    claim = checked_claim(path)
    weak = []
    if claim["holds"] and claim["compared_with"]:
        file = (path if path.is_dir() else path.parent) / claim["compared_with"][0]
        header, arrays, _ = storage.load(file, file.stem)
        privacy = PrivacyReport.from_json(header["privacy"])
        weak = cautions.weak_protection(privacy, arrays.get("counts"))
    elif claim["holds"]:
        weak = cautions.about_total(claim["epsilon"], claim["delta"], claim["rho"])
    return claim | {"weak_protection": weak}


def event_of_run(run: PathLike) -> dp_accounting.DpEvent:
    """What else lies in its folder does not change what a run has spent."""
    claim = checked_claim(pathlib.Path(run), whole_folder=False)
    if claim["private"] is not True:
        return dp_accounting.NonPrivateDpEvent()
    if not claim["holds"]:
        raise InputError(f"the claim of {run} does not hold: {claim['fault']}")
    return _gaussian(claim["rho"])


def event_of_ledger(path: PathLike) -> dp_accounting.DpEvent:
    return _gaussian(ledgers.read(path).rho_spent)


def _gaussian(rho: float) -> dp_accounting.DpEvent:
    return dp_accounting.GaussianDpEvent((2 * rho) ** -0.5) if rho else dp_accounting.NoOpDpEvent()
