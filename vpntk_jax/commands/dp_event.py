"""What a run or a ledger has spent, for `dp-accounting`."""

import pathlib

import dp_accounting

from vpntk_jax.core import budgets
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import outputs, runs


def dp_event(source: PathLike) -> dp_accounting.DpEvent:
    """All that was spent, as the one Gaussian that it equals, to compose with other work.

    The noise multiplier is over the true sensitivity, for the unit and the neighbours of `source`.
    So leave the accountant on its default relation, even for "replace_one".

    Args:
      source: a run's folder, its privacy.json, release or classifier; or a ledger.
    """
    path = pathlib.Path(source)
    if path.is_file() and path.suffix != runs.STORED and not outputs.json_with("mechanisms")(path):
        return budgets.event_of_ledger(path)
    return budgets.event_of_run(path)
