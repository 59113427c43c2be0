"""The page that `evaluate` writes. It is sensitive."""

import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import outputs
from vpntk_jax.reports import figures
from vpntk_jax.reports.pages import write_page

Pairs = Mapping[str, tuple[Sequence[Image.Image], Sequence[Image.Image]]]

_MOST_CURVES = 60


def claim_scores(path: PathLike) -> None:
    """Refuses a place in a run's folder, and files that hold anything but earlier scores."""
    outputs.claim_sensitive(path, ".json", outputs.json_with("private", "features", "model"))
    is_scores = outputs.mentions(b"Evaluation (sensitive)</title>")
    outputs.claim_sensitive(_page_beside(pathlib.Path(path)), ".html", is_scores)


def _page_beside(scores_file: pathlib.Path) -> pathlib.Path:
    return scores_file.with_suffix(".not_private.html")


def write_scores_page(
    scores_file: pathlib.Path,
    scores: Mapping[str, Any],
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]],
    rows: Pairs,
    nearest: Pairs,
) -> None:
    """`rows` has real and synthetic images by class; `nearest`, images and their neighbours."""
    names, at_once = list(curves)[:_MOST_CURVES], len(figures.COLOURS)
    groups = [names[start : start + at_once] for start in range(0, len(names), at_once)]
    plots = [
        (
            figures.roc_plot(map(curves.__getitem__, group)),
            zip(group, figures.COLOURS, strict=False),
        )
        for group in groups
    ]
    write_page(
        _page_beside(scores_file),
        "scores.html",
        sensitive=True,
        scores=scores,
        roc_plots=plots,
        curves_left_out=len(curves) - len(names),
        reliability=scores["model"] and figures.reliability_plot(scores["calibration"]["bins"]),
        rows=rows,
        nearest=nearest,
    )
