"""How well a backbone will serve, from public data and before any budget is spent."""

import pathlib
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from sklearn.metrics import accuracy_score, zero_one_loss

from vpntk_jax.auditing.rehearsal import rehearsal
from vpntk_jax.classifier.extractor import extractor_for
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.data.base import Reading
from vpntk_jax.data.labels.classes import classes_of
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.diagnosis import forecast
from vpntk_jax.diagnosis.advice import NOTICE, recommendation
from vpntk_jax.diagnosis.bounds import ideal_error
from vpntk_jax.diagnosis.collapse import measure_collapse
from vpntk_jax.diagnosis.plots import plot_diagnosis
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError, listed, require_integer, require_seed
from vpntk_jax.evaluation.probe import Learner, linear_probe
from vpntk_jax.files import outputs, runs
from vpntk_jax.privacy.budget import DEFAULT_DELTA, Budget, make_budget

_EPSILONS = (0.1, 0.3, 1.0, 3.0, 10.0)
_COMPONENTS_PER_CLASS = 4
_WIDEST_FOR_PCA = 1024  # Rehearsing a private PCA of more takes minutes.


def diagnose(
    data: Data,
    *,
    out: storage.PathLike | None = None,
    epsilon: float = 1.0,
    delta: float = DEFAULT_DELTA,
    examples: int | None = None,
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
      backbone: as for `train`.
      input_size: as for `train`.
      weights: as for `train`.
      seed: draws the folds and the rehearsals' noise.
      **reading: how to read `data`; see docs/data.md.

    Returns:
      The content of diagnosis.json, which docs/classifier.md describes.
    """
    budget = make_budget(epsilon=epsilon, delta=delta)
    require_seed(seed)
    if examples is not None:
        require_integer("examples", examples, 1, 10**9)
    source = open_source(data, **reading)
    if source.multi_label:
        raise InputError(
            "a diagnosis takes one label an image; leave out --multi_label, and name one finding "
            "with --label_column"
        )
    classes = classes_of(source)
    labels = classes.indices(source.labels)
    _require_folds(labels, classes.names)
    extractor = extractor_for(source, backbone, input_size, weights)
    if out is not None:
        runs.warn_if_publishable(out)
        _claim(pathlib.Path(out))
    if extractor.identity:
        source.keep((extractor.identity.input_size, 3))
    source.check()
    features, labels = extractor.extract(source, labels)
    features, labels = features[labels >= 0], labels[labels >= 0]
    _require_folds(labels, classes.names)

    collapse, dimension = measure_collapse(features, labels), features.shape[1]
    result: dict[str, Any] = {
        "private": False,
        "notice": NOTICE,
        "backbone": extractor.identity and vars(extractor.identity),
        "dimension": dimension,
        "sample_size": len(labels),
        "beta": _summary(collapse.betas, dimension),
        "beta_by_class": {
            name: _summary(collapse.betas[labels == index], dimension)
            for index, name in enumerate(classes.names)
        },
        "collapse": {k: v for k, v in vars(collapse).items() if isinstance(v, float)},
        "forecast": _forecast(features, labels, budget, int(examples or len(labels)), seed),
    }
    sizes = np.bincount(labels)
    result["imbalance"] = float(sizes.max() / sizes.min())
    result["recommendation"] = recommendation(result)
    if out is not None:
        folder = pathlib.Path(out)
        text = "\n\n".join([NOTICE, *result["recommendation"]]) + "\n"
        storage.write_bytes(folder / "diagnosis.json", storage.json_bytes(result))
        storage.write_bytes(folder / "diagnosis.txt", text.encode())
        plot_diagnosis(folder / "diagnosis.png", result, collapse, labels)
    return result


def _claim(folder: pathlib.Path) -> None:
    """The text and the plot count as ours beside a diagnosis.json of ours."""
    if folder.is_file():
        raise InputError(f"out must be a folder, and {folder} is a file")
    outputs.claim(folder / "diagnosis.json", ".json", outputs.json_with("beta", "forecast"))
    for name in ("diagnosis.txt", "diagnosis.png"):
        outputs.require_replaceable(folder / name, lambda _: (folder / "diagnosis.json").exists())


def _require_folds(labels: np.ndarray, names: Sequence[str]) -> None:
    sizes = np.bincount(labels[labels >= 0], minlength=len(names))
    small = [name for name, size in zip(names, sizes, strict=True) if size < forecast.FOLDS]
    if small:
        raise InputError(f"a diagnosis needs {forecast.FOLDS} examples a class: {listed(small)}")


def _summary(betas: np.ndarray, dimension: int) -> dict[str, float]:
    median = float(np.median(betas))
    return {"median": median, "max": float(betas.max()), "squared_times_p": median**2 * dimension}


def _forecast(
    features: np.ndarray, labels: np.ndarray, budget: Budget, examples: int, seed: int
) -> dict[str, Any]:
    classes, dimension = int(labels.max()) + 1, features.shape[1]

    def guesses(learner: Learner) -> np.ndarray:
        return forecast.held_out_guesses(learner, features, labels, seed)

    def rehearsed(epsilon: float, remedies: Remedies) -> float:
        at_epsilon = make_budget(epsilon=epsilon, delta=budget.delta)
        learner = rehearsal(at_epsilon, examples, remedies, seed)
        return zero_one_loss(labels, guesses(learner))

    curve = {e: rehearsed(e, Remedies()) for e in sorted({*_EPSILONS, budget.epsilon})}
    components = _COMPONENTS_PER_CLASS * classes
    with_pca = None
    if components < dimension <= _WIDEST_FOR_PCA:
        error = rehearsed(budget.epsilon, Remedies(pca=components))
        with_pca = {"components": components, "error": error}
    probe, by_mean = guesses(linear_probe), guesses(forecast.nearest_mean)
    return {
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "examples": examples,
        "expected_error": curve[budget.epsilon],
        "by_epsilon": [{"epsilon": e, "error": error} for e, error in curve.items()],
        "with_private_pca": with_pca,
        "ideal_error": ideal_error(classes, examples / classes, (2 * budget.rho) ** -0.5),
        "non_private_error": zero_one_loss(labels, probe),
        "nearest_mean_error": zero_one_loss(labels, by_mean),
        "nearest_mean_agreement": accuracy_score(probe, by_mean),
    }
