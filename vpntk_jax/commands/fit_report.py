"""The report of a fitted run."""

import logging
import pathlib
from collections.abc import Sequence

from PIL import Image

from vpntk_jax.core.sampling import explanation, generator_name
from vpntk_jax.files.prompts import Fitted
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.run import write_report
from vpntk_jax.reports.verdict import Verdict

NOTICES = {
    "pool": "These are public images from a pool, not generated ones. The release only selected, "
    "labelled and weighted them, and the pool's own terms apply.",
    "features": "Feature prompts change no pixel, so this run gives synthetic features and no "
    "images. Evaluation scores them with a linear probe.",
}

_log = logging.getLogger(__name__)


def announce(verdict: Verdict | None) -> None:
    if verdict is not None:
        _log.log(logging.INFO if verdict.level == "good" else logging.WARNING, "%s", str(verdict))


def report_on(
    folder: pathlib.Path,
    fitted: Fitted,
    verdict: Verdict | None,
    samples: Sequence[Sequence[Image.Image]] = (),
) -> None:
    labeller = fitted.labeller and fitted.labeller.backbone
    write_report(
        folder,
        "Synthetic data",
        privacy=fitted.privacy,
        classes=fitted.classes,
        counts=None if fitted.counts is None else fitted.counts[: len(fitted.classes)],
        verdict=verdict,
        notes=[NOTICES[fitted.synthesiser]] if fitted.synthesiser in NOTICES else [],
        losses=fitted.losses,
        samples=samples,
        provenance=Provenance(
            backbones={"Features": fitted.backbone, "Labeller": labeller},
            generator=generator_name(fitted),
            preparation=fitted.preparation,
            size=fitted.size,
            channels=fitted.channels,
            choice=explanation(fitted.synthesiser, fitted.reason),
        ),
    )
