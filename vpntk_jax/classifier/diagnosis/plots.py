"""The picture of a diagnosis."""

import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vpntk_jax.classifier.diagnosis.advice import NOTICE
from vpntk_jax.classifier.diagnosis.collapse import Collapse
from vpntk_jax.disk import storage

_MOST_CLASSES = 30


def plot_diagnosis(
    path: pathlib.Path, diagnosis: Mapping[str, Any], collapse: Collapse, labels: np.ndarray
) -> None:
    figure = Figure(figsize=(14, 4.8), layout="constrained")
    figure.suptitle(NOTICE, color="firebrick")
    shifts, angles, errors = figure.subplots(1, 3)

    names = [name[:24] for name in diagnosis["beta_by_class"]][:_MOST_CLASSES]
    shifts.boxplot(
        [collapse.betas[labels == c] for c in range(len(names))], orientation="horizontal"
    )
    shifts.set_yticks(range(1, len(names) + 1), names, parse_math=False)
    shifts.axvline(diagnosis["dimension"] ** -0.5, linestyle="--", label="β²p = 1")
    shifts.set(title="Feature shift from the nearest ETF", xlabel="β", xlim=(0, None))
    shifts.invert_yaxis()
    shifts.legend()

    figure.colorbar(angles.imshow(collapse.cosines, cmap="RdBu_r", vmin=-1, vmax=1))
    ideal = -1 / (len(collapse.cosines) - 1)
    angles.set(title=f"Cosines of class means (ETF: {ideal:.2f})", xlabel="class, in that order")

    forecast = diagnosis["forecast"]
    points = [(point["epsilon"], 100 * point["error"]) for point in forecast["by_epsilon"]]
    errors.semilogx(*zip(*points, strict=True), marker="o", label="NoisyGD")
    errors.axhline(100 * forecast["non_private_error"], color="grey", label="no privacy")
    title = f"Expected error with {forecast['examples']:,} examples"
    errors.set(title=title, xlabel="ε", ylabel="error (%)", ylim=(0, None))
    errors.legend()
    with storage.replacing(path, sensitive=True) as draft:
        figure.savefig(draft, dpi=100, metadata={"Description": NOTICE})
