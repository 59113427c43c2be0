"""The dossier of a classifier, whether it was trained or combined."""

import pathlib
from collections.abc import Sequence

from vpntk_jax.files.classifier import Classifier
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.run import write_report
from vpntk_jax.reports.use import use_of
from vpntk_jax.reports.verdict import Verdict


def write_classifier_report(
    folder: pathlib.Path,
    model: Classifier,
    verdict: Verdict | None = None,
    notes: Sequence[str] = (),
) -> None:
    write_report(
        folder,
        "Classifier",
        privacy=model.privacy,
        classes=model.classes,
        counts=model.head.counts,
        verdict=verdict,
        notes=notes,
        provenance=Provenance(
            backbones={"Features": model.backbone},
            preparation=model.backbone and model.preparation,
            size=model.backbone.input_size if model.backbone else None,
        ),
        use=use_of(model),
    )
