"""report.html: a run's dossier. It holds only public and noised values."""

import collections
import importlib.metadata
import logging
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from vpntk_jax.files import inventory
from vpntk_jax.files.holdout import read_holdout
from vpntk_jax.files.inventory import REPORT_FILE
from vpntk_jax.privacy.report import PrivacyReport, Purpose
from vpntk_jax.privacy.sites import epsilon_if_shared
from vpntk_jax.reports import attacker, cautions, figures
from vpntk_jax.reports.card import write_card
from vpntk_jax.reports.pages import write_page
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.use import Use
from vpntk_jax.reports.verdict import Verdict

_log = logging.getLogger(__name__)


def write_report(
    folder: pathlib.Path,
    subject: str,
    *,
    privacy: PrivacyReport,
    classes: Sequence[str],
    counts: np.ndarray | None,
    verdict: Verdict | None = None,
    warnings: Sequence[str] = (),
    notes: Sequence[str] = (),
    losses: np.ndarray | None = None,
    samples: Sequence[Sequence[Image.Image]] = (),
    provenance: Provenance | None = None,
    use: Use | None = None,
) -> None:
    """With `samples`, the data card too. The budget is spent by now, so a fault only warns.

    `subject` is "Release", "Synthetic data" or "Classifier". Weak protection is logged as well.
    """
    weaknesses = cautions.weak_protection(privacy, counts)
    for weakness in weaknesses:
        _log.warning("%s", weakness)
    losses = np.zeros(0) if losses is None else losses
    try:
        shared: dict[str, Any] = _claim(privacy) | {
            "subject": subject,
            "synthetic": subject != "Classifier",
            "weaknesses": weaknesses,
            "verdict": verdict,
            "provenance": provenance or Provenance(),
        }
        write_page(
            folder / REPORT_FILE,
            "report.html",
            **shared,
            **_files(folder),
            holdout=read_holdout(folder),
            notes=notes,
            use=use,
            warnings=[
                *([] if verdict else cautions.about_spend(privacy, classes, counts)),
                *cautions.about_fit(losses, privacy, counts),
                *warnings,
            ],
            classes=classes,
            counts=counts,
            samples=samples if any(samples) else None,
            loss_curve=figures.loss_curve(losses) if len(losses) else None,
        )
        if any(samples):
            write_card(folder, **shared)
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
        "about": privacy.dossier,
        "sites": list(_numbered(privacy.sites)),
        "worst_epsilon": epsilon_if_shared(privacy) if privacy.assumes_disjoint else None,
        "version": importlib.metadata.version("vpntk-jax"),
        "true_positive_rate": attacker.true_positive_rate(privacy.rho),
        "best_guess": attacker.accuracy_at_even_odds(privacy.rho),
        "costs": costs,
        # A site's scores are of its own model, and stay in its own folder.
        "holdout_share": 0 if privacy.sites else costs.get(Purpose.HOLDOUT, 0) / privacy.rho,
    }


def _numbered(
    sites: Sequence[PrivacyReport], group: str = ""
) -> Iterator[tuple[str, PrivacyReport]]:
    """Site 2.1 is the first of those that were combined, earlier, into site 2."""
    for number, site in enumerate(sites, 1):
        yield f"{group}{number}", site
        yield from _numbered(site.sites, f"{group}{number}.")


def _files(folder: pathlib.Path) -> dict[str, Any]:
    """A foreign file's name may be sensitive, so the page is told only whether there is one."""
    found = inventory.take(folder)
    signed = filter(found.ours.__contains__, inventory.SIGNED_FILES)
    checksums = {name: inventory.checksum(folder / name) for name in signed}
    return {"checksums": checksums, "has_foreign": bool(found.foreign)}
