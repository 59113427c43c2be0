"""`vpntk budget`: a ledger's balance, conversions, and the check of a run's claim."""

import dataclasses
import pathlib
from typing import Any

from vpntk_jax.auditing.claims import checked_claim
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, require_positive
from vpntk_jax.privacy import ledger as ledgers
from vpntk_jax.privacy.budget import DEFAULT_DELTA, make_budget


def budget(
    *,
    ledger: PathLike | None = None,
    total_epsilon: float | None = None,
    unit: str | None = None,
    neighbours: str | None = None,
    run: PathLike | None = None,
    epsilon: float | None = None,
    rho: float | None = None,
    sigma: float | None = None,
    delta: float | None = None,
) -> dict[str, Any]:
    """Answers one question about budgets. Reads no sensitive data and spends nothing.

    Args:
      ledger: returns its terms, `spends`, and what is spent and left as ε and as ρ.
      total_epsilon: first creates `ledger` with this total.
      unit: of a new ledger: "image" (the default) or "person".
      neighbours: of a new ledger: "add_remove" (the default) or "replace_one".
      run: a privacy.json or its folder. Returns its `epsilon`, the `recomputed_epsilon` of an
        independent accountant, the files whose own copy it was `compared_with`, whether the claim
        `holds`, and if not, its `fault`.
      epsilon: returns `epsilon`, `rho` and `sigma` for it.
      rho: the same, from zCDP.
      sigma: the same, from one Gaussian's noise over its sensitivity.
      delta: for a conversion or a new ledger; by default 1e-5.

    >>> round(budget(epsilon=1)["sigma"], 4)
    3.7306
    """
    if sum(given is not None for given in (ledger, run, epsilon, rho, sigma)) != 1:
        raise InputError(
            "give one of --ledger (with --total_epsilon to create it), --run, --epsilon, --rho "
            "and --sigma"
        )
    terms: dict[str, Any] = {"delta": delta, "unit": unit, "neighbours": neighbours}
    terms = {name: value for name, value in terms.items() if value is not None}
    if ledger is not None and total_epsilon is not None:
        ledgers.create(ledger, make_budget(epsilon=total_epsilon, **terms))
    elif total_epsilon is not None or terms.keys() - (set() if ledger or run else {"delta"}):
        raise InputError("those terms are for a new ledger: give --ledger and --total_epsilon")
    if ledger is not None:
        return _balance(ledgers.read(ledger))
    if run is not None:
        return checked_claim(pathlib.Path(run))
    if sigma is not None:
        require_positive("sigma", sigma)
        rho = 0.5 / sigma / sigma
    same = make_budget(epsilon=epsilon, rho=rho, delta=terms.get("delta", DEFAULT_DELTA))
    sigma = (2 * same.rho) ** -0.5
    return {"epsilon": same.epsilon, "delta": same.delta, "rho": same.rho, "sigma": sigma}


def _balance(ledger: ledgers.Ledger) -> dict[str, Any]:
    return dataclasses.asdict(ledger.total) | {
        "epsilon_spent": ledger.epsilon_of(ledger.rho_spent),
        "rho_spent": ledger.rho_spent,
        "epsilon_left": ledger.epsilon_left,
        "rho_left": ledger.rho_left,
        "spends": [dataclasses.asdict(entry) for entry in ledger.entries],
    }
