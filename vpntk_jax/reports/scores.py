"""The page that `evaluate` writes."""

import pathlib
from collections.abc import Mapping
from typing import Any

from vpntk_jax.reports.markup import element, table, write_page

_NOTICE = (
    "NOT PRIVATE. These scores were computed on real images without noise. Do not publish them, "
    "and do not choose settings by them, unless those images are public."
)


def write_scores_page(scores_file: pathlib.Path, scores: Mapping[str, Any]) -> None:
    rows = [
        (f"Accuracy of {scores['model']}", f"{scores['accuracy']:.1%}"),
        ("Its mean over the classes", f"{scores['balanced_accuracy']:.1%}"),
    ]
    if found := scores["features"]:
        where = f"on {found['network']} features at {found['input_size']} px"
        rows += [
            (f"Accuracy of a linear probe {where}", f"{found['probe_accuracy']:.1%}"),
            (f"Fréchet distance {where} (not FID)", f"{found['frechet_distance']:.4g}"),
            (f"Precision {where}", f"{found['precision']:.1%}"),
            (f"Recall {where}", f"{found['recall']:.1%}"),
            ("Images on each side of those four", f"{found['images']:,}"),
        ]
    by_class = [(name, f"{share:.1%}") for name, share in scores["class_accuracy"].items()]
    body = [
        element("p", _NOTICE, style="warning"),
        table(["Trained on synthetic data, scored on real images", "Value"], rows),
        element("h2", "By class"),
        table(["Class", "Accuracy"], by_class),
    ]
    write_page(scores_file.with_suffix(".not_private.html"), "Evaluation (not private)", body)
