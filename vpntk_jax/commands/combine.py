"""Makes one classifier of several sites'."""

import logging
import os
import pathlib
from collections.abc import Sequence

from vpntk_jax.core.classifier import combine_classifiers
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.files import runs
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.privacy.dossier import Dossier, dossier_from
from vpntk_jax.reports.classifier import write_classifier_report

_LOST_POINT = (
    "A site's operating point does not carry over, since the combined scores are new. Read a "
    "threshold off the curve that `vpntk evaluate` draws."
)

_log = logging.getLogger(__name__)


def combine(
    model: Sequence[PathLike],
    *,
    out: PathLike,
    disjoint: bool = False,
    title: str | None = None,
    purpose: str | None = None,
    operator: str | None = None,
    recipient: str | None = None,
    note: str | None = None,
    dossier: Dossier | PathLike | None = None,
) -> pathlib.Path:
    """Writes one classifier for `predict`, `evaluate` and `export`, and returns its path.

    It reads no data and spends nothing. Sites may differ in their budgets and lack a class.

    Args:
      model: each site's or quarter's classifier, as its file or folder.
      out: a new folder, all of which may be published.
      disjoint: your statement that no person is in two of them. Otherwise their budgets add up.
      title, purpose, operator, recipient, note: for the dossier, which publishes them.
      dossier: the same, as a `Dossier` or a TOML file.
    """
    if isinstance(model, str | os.PathLike):
        raise InputError("give a list of at least two classifiers to combine")
    about = dossier_from(
        dossier, title=title, purpose=purpose, operator=operator, recipient=recipient, note=note
    )
    runs.claim_run(out)
    sites = [Classifier.load(path) for path in model]
    combined = combine_classifiers(sites, disjoint=disjoint, dossier=about)
    notes = [_LOST_POINT] if any(site.operating_point for site in sites) else []
    with runs.locked(out) as folder:
        if any((folder / name).exists() for name in (runs.PRIVACY_FILE, *runs.STORED_FILES)):
            raise InputError(f"{folder} holds an earlier result; choose a new --out")
        path = combined.save(folder / runs.CLASSIFIER_FILE)
        runs.write_privacy(folder, combined.privacy)
        write_classifier_report(folder, combined, notes=notes)
    for text in notes:
        _log.warning("%s", text)
    _log.info("Classifier: %s", str(combined.privacy))
    return path
