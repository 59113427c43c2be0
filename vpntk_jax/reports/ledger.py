"""One page of all that a ledger has paid for. It gives no whole path."""

import datetime
import importlib.metadata
from collections.abc import Mapping
from typing import Any

from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import outputs
from vpntk_jax.reports import attacker
from vpntk_jax.reports.pages import write_page


def claim_ledger_page(path: PathLike) -> None:
    is_ledgers = outputs.mentions(b"<h2>The spends</h2>")
    outputs.claim_sensitive(path, ".html", lambda file: outputs.is_page(file) and is_ledgers(file))


def write_ledger_page(path: PathLike, balance: Mapping[str, Any], title: str | None) -> None:
    """`balance` is what `budget` returns for a ledger."""
    write_page(
        path,
        "ledger.html",
        sensitive=True,
        balance=balance,
        title=title,
        in_memory="memory",  # The `out` of the core's spends, whose entries name no file.
        true_positive_rate=attacker.true_positive_rate(balance["rho_spent"]),
        today=datetime.datetime.now(datetime.UTC).date().isoformat(),
        version=importlib.metadata.version("vpntk-jax"),
    )
