"""What a run or a ledger has spent, for `dp-accounting`."""

import pathlib

import dp_accounting

from vpntk_jax.auditing.claims import checked_claim
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files import outputs, runs
from vpntk_jax.privacy import ledger as ledgers


def dp_event(source: PathLike) -> dp_accounting.DpEvent:
    """All that was spent, as the one Gaussian that it equals, to compose with other work.

    The noise multiplier is over the true sensitivity, for the unit and the neighbours of `source`.
    So leave the accountant on its default relation, even for "replace_one".

    Args:
      source: a run's folder, its privacy.json, release or classifier; or a ledger.
    """
    path = pathlib.Path(source)
    if path.is_file() and path.suffix != runs.STORED and not outputs.json_with("mechanisms")(path):
        rho = ledgers.read(path).rho_spent
    else:
        claim = checked_claim(path)
        if claim["private"] is not True:
            return dp_accounting.NonPrivateDpEvent()
        if not claim["holds"]:
            raise InputError(f"the claim of {source} does not hold: {claim['fault']}")
        rho = claim["rho"]
    return dp_accounting.GaussianDpEvent((2 * rho) ** -0.5) if rho else dp_accounting.NoOpDpEvent()
