"""Forecasts a classifier's error from public data, before any budget is spent."""

import pathlib
from typing import Any, Unpack

from vpntk_jax.core.dataset import Data, Reading
from vpntk_jax.core.diagnosis import diagnosis_of
from vpntk_jax.disk import storage
from vpntk_jax.files import outputs
from vpntk_jax.privacy.budget import DEFAULT_DELTA


def diagnose(
    data: Data,
    *,
    out: storage.PathLike | None = None,
    epsilon: float = 1.0,
    delta: float = DEFAULT_DELTA,
    examples: int | None = None,
    quality: str | None = None,
    backbone: str | None = None,
    input_size: int | None = None,
    weights: storage.PathLike | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> dict[str, Any]:
    """Measures neural collapse and forecasts the error of `train`. The result is sensitive.

    Args:
      data: public images or features like the sensitive ones, in any form that `train` takes.
      out: a folder for diagnosis.json, diagnosis.txt and diagnosis.png.
      epsilon: the budget to forecast for.
      delta: its δ.
      examples: the size of the sensitive data to forecast for; by default that of `data`.
      quality: as for `train`.
      backbone: as for `train`.
      input_size: as for `train`.
      weights: as for `train`.
      seed: draws the folds and the rehearsals' noise.
      **reading: how to read `data`; see docs/data.md.

    Returns:
      The content of diagnosis.json, which docs/classifier.md describes.
    """
    if out is not None:
        _claim(pathlib.Path(out), data)
    choice = {
        "backbone": backbone,
        "input_size": input_size,
        "weights": weights,
        "quality": quality,
    }
    found = diagnosis_of(data, choice, epsilon, delta, examples, seed, **reading)
    if out is not None:
        folder, result = pathlib.Path(out), found.result
        text = "\n\n".join([result["notice"], *result["recommendation"]]) + "\n"
        storage.write_bytes(folder / "diagnosis.json", storage.json_bytes(result), sensitive=True)
        storage.write_bytes(folder / "diagnosis.txt", text.encode(), sensitive=True)
        found.plot(folder / "diagnosis.png")
    return found.result


def _claim(folder: pathlib.Path, data: Data) -> None:
    """The text and the plot count as ours beside a diagnosis.json of ours."""
    outputs.claim_sensitive_folder(folder, data)
    outputs.require_replaceable(folder / "diagnosis.json", outputs.json_with("beta", "forecast"))
    for name in ("diagnosis.txt", "diagnosis.png"):
        outputs.require_replaceable(folder / name, lambda _: (folder / "diagnosis.json").exists())
