"""`vpntk budget`: a ledger's balance, conversions, and the check of a run's claim."""

from typing import Any

from vpntk_jax.core import budgets
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError


def budget(
    *,
    ledger: PathLike | None = None,
    data: PathLike | None = None,
    total_epsilon: float | None = None,
    raise_total: bool = False,
    unit: str | None = None,
    neighbours: str | None = None,
    out: PathLike | None = None,
    title: str | None = None,
    run: PathLike | None = None,
    epsilon: float | None = None,
    rho: float | None = None,
    sigma: float | None = None,
    delta: float | None = None,
) -> dict[str, Any]:
    """Answers one question about budgets. Reads no sensitive data and spends nothing.

    Args:
      ledger: returns its terms, `spends`, and what is spent and left as ε and as ρ.
      data: in place of `ledger`, the one that a run on this path is charged to by default.
      total_epsilon: first creates `ledger` with this total.
      raise_total: raises an existing ledger's total to `total_epsilon` instead.
      unit: of a new ledger: "image" (the default) or "person".
      neighbours: of a new ledger: "add_remove" (the default) or "replace_one".
      out: an .html file, for one page of all that `ledger` has paid for.
      title: of the data set, for that page.
      run: a run's folder, or its privacy.json. Returns its `epsilon`, the `recomputed_epsilon` of
        an independent accountant, the files whose own copy it was `compared_with`, whether the
        claim `holds`, and if not, its `fault`. A file in the folder that is not the run's is a
        fault. `weak_protection` lists why a claim that holds may protect little.
      epsilon: returns `epsilon`, `rho` and `sigma` for it.
      rho: the same, from zCDP.
      sigma: the same, from one Gaussian's noise over its sensitivity.
      delta: for a conversion or a new ledger; by default 1e-5.

    >>> round(budget(epsilon=1)["sigma"], 4)
    3.7306
    """
    if sum(given is not None for given in (ledger, data, run, epsilon, rho, sigma)) != 1:
        raise InputError(
            "give one of --ledger or --data (with --total_epsilon to create its ledger), --run, "
            "--epsilon, --rho and --sigma"
        )
    if ledger is not None or data is not None:
        ledger = budgets.ledger_for(ledger, data, must_exist=total_epsilon is None or raise_total)
    terms: dict[str, Any] = {"delta": delta, "unit": unit, "neighbours": neighbours}
    terms = {name: value for name, value in terms.items() if value is not None}
    sets_total = ledger is not None and total_epsilon is not None
    if raise_total and (terms or not sets_total):
        raise InputError(
            "--raise_total takes a ledger and --total_epsilon; no other term can change"
        )
    allowed = set() if ledger or run else {"delta"}
    if not sets_total and (total_epsilon is not None or terms.keys() - allowed):
        raise InputError("those terms are for a new ledger: give --ledger and --total_epsilon")
    if (out is not None and ledger is None) or (title is not None and out is None):
        raise InputError("a page of all spends needs --ledger and --out")
    if run is not None:
        return budgets.check_run(run)
    if ledger is None:
        return budgets.convert(epsilon, rho, sigma, **terms)
    if out is not None:
        budgets.claim_ledger_page(out)
    if total_epsilon is not None and raise_total:
        budgets.raise_total(ledger, total_epsilon)
    elif total_epsilon is not None:
        budgets.create_ledger(ledger, total_epsilon, **terms)
    balance = budgets.balance(ledger)
    if out is None:
        return balance
    budgets.write_ledger_page(out, balance, title)
    return balance | {"page": str(out)}
