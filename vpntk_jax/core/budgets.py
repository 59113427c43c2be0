"""Questions about budgets: conversions, a ledger's balance, and whether a run's claim holds."""

import dataclasses
import itertools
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
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.reports import cautions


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


def create_ledger(path: PathLike, total_epsilon: float, **terms: Any) -> None:
    outputs.require_unpublished(path)
    ledgers.create(path, make_budget(epsilon=total_epsilon, **terms))


def balance(path: PathLike) -> dict[str, Any]:
    ledger = ledgers.read(path)
    so_far = itertools.accumulate(entry.rho for entry in ledger.entries)
    spent = ledger.epsilon_of(ledger.rho_spent)
    return dataclasses.asdict(ledger.total) | {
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
