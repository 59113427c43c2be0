"""report.html: a run's dossier. It is as publishable as the rest of its folder."""

import collections
import importlib.metadata
import logging
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from vpntk_jax.errors import InputError
from vpntk_jax.files.holdout import read_holdout
from vpntk_jax.privacy.report import PrivacyReport, Purpose
from vpntk_jax.reports import attacker, cautions, figures
from vpntk_jax.reports.card import write_card
from vpntk_jax.reports.pages import write_page
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.verdict import Verdict

REPORT_FILE = "report.html"

_log = logging.getLogger(__name__)


def write_report(
    folder: pathlib.Path,
    title: str,
    *,
    privacy: PrivacyReport,
    classes: Sequence[str],
    counts: np.ndarray | None,
    verdict: Verdict | None = None,
    notes: Sequence[str] = (),
    losses: np.ndarray | None = None,
    samples: Sequence[Sequence[Image.Image]] = (),
    provenance: Provenance | None = None,
) -> None:
    """With `samples`, the data card too. The budget is spent by now, so a fault only warns."""
    losses = np.zeros(0) if losses is None else losses
    try:
        claim, provenance = _claim(privacy) | {"title": title}, provenance or Provenance()
        claim["provenance"] = provenance.with_priors() if claim["synthetic"] else provenance
        write_page(
            folder / REPORT_FILE,
            "report.html",
            **claim,
            **_holdout(folder),
            verdict=verdict,
            notes=notes,
            warnings=cautions.about_spend(privacy, classes, counts)
            + cautions.about_fit(losses, privacy, counts),
            classes=classes,
            counts=counts,
            samples=samples if any(samples) else None,
            loss_curve=figures.loss_curve(losses) if len(losses) else None,
        )
        if any(samples):
            write_card(folder, **claim)
    except Exception as error:
        _log.warning(
            "The results in %s are whole, but their report could not be written (%s: %s). "
            "The same command tries again, and spends nothing.",
            folder,
            type(error).__name__,
            error,
        )


def _claim(privacy: PrivacyReport) -> dict[str, Any]:
    costs: dict[Purpose, float] = collections.defaultdict(float)
    for spend in privacy.mechanisms:
        costs[spend.purpose] += spend.rho
    return {
        "privacy": privacy,
        "version": importlib.metadata.version("vpntk-jax"),
        "true_positive_rate": attacker.true_positive_rate(privacy.rho),
        "best_guess": attacker.accuracy_at_even_odds(privacy.rho),
        "costs": costs,
        "synthetic": Purpose.EMBEDDING in costs or Purpose.STRUCTURE in costs,
        "holdout_share": costs.get(Purpose.HOLDOUT, 0) / privacy.rho,
    }


def _holdout(folder: pathlib.Path) -> dict[str, Any]:
    try:
        return {"holdout": read_holdout(folder), "holdout_damaged": False}
    except InputError as error:
        _log.warning("%s", error)
        return {"holdout": None, "holdout_damaged": True}
