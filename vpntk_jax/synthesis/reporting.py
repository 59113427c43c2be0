"""The report of a fitted run."""

import pathlib
from collections.abc import Sequence

from PIL import Image

from vpntk_jax.reports.run import write_report
from vpntk_jax.synthesis.fitted import Fitted
from vpntk_jax.synthesis.pool import Selection

POOL_NOTICE = (
    "These are public images from a pool, not generated ones. The release only selected, labelled "
    "and weighted them, and the pool's own terms apply."
)
FEATURES_NOTICE = (
    "Feature prompts change no pixel, so this run gives synthetic features and no images. "
    "Evaluation scores them with a linear probe."
)


def notices(fitted: Fitted) -> list[str]:
    if isinstance(fitted.prompts, Selection):
        return [POOL_NOTICE]
    return [FEATURES_NOTICE] if "feature" in fitted.prompts.latent else []


def report_on(
    folder: pathlib.Path, fitted: Fitted, samples: Sequence[Sequence[Image.Image]] = ()
) -> None:
    write_report(
        folder,
        "Private synthetic data",
        privacy=fitted.privacy,
        classes=fitted.classes,
        counts=fitted.counts,
        notes=notices(fitted),
        losses=fitted.losses,
        samples=samples,
    )
