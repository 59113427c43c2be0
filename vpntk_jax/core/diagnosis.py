"""How well a backbone will serve, from public data and before any budget is spent."""

import pathlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, zero_one_loss

from vpntk_jax.auditing.rehearsal import rehearsal
from vpntk_jax.classifier.diagnosis import forecast
from vpntk_jax.classifier.diagnosis.advice import NOTICE, recommendation
from vpntk_jax.classifier.diagnosis.bounds import ideal_error
from vpntk_jax.classifier.diagnosis.collapse import Collapse, measure_collapse
from vpntk_jax.classifier.diagnosis.plots import plot_diagnosis
from vpntk_jax.classifier.extractor import extractor_for
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.data.labels.classes import classes_of
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.errors import InputError, listed, require_integer, require_seed
from vpntk_jax.evaluation.probe import Learner, linear_probe
from vpntk_jax.privacy.budget import Budget, make_budget

_EPSILONS = (0.1, 0.3, 1.0, 3.0, 10.0)
_COMPONENTS_PER_CLASS = 4
_WIDEST_FOR_PCA = 1024  # Rehearsing a private PCA of more takes minutes.


class Diagnosis(NamedTuple):
    result: dict[str, Any]
    collapse: Collapse
    labels: np.ndarray

    def plot(self, path: pathlib.Path) -> None:
        plot_diagnosis(path, *self)


def diagnosis_of(
    data: Data,
    choice: dict[str, Any],
    epsilon: float,
    delta: float,
    examples: int | None,
    seed: int,
    **reading: Any,
) -> Diagnosis:
    """`choice` holds the backbone's name, input size, weights and quality."""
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
    extractor = extractor_for(source, **choice)
    extractor.keep(source)
    source.check()
    features, labels = extractor.extract(source, labels)
    features, labels = features[labels >= 0], labels[labels >= 0]
    _require_folds(labels, classes.names)

    # Collapse and the probe are of the features as the head gets them: on the prior's scales.
    prior, dimension = extractor.prior(source), features.shape[1]
    scaled = features if prior is None else prior.rows(features).astype(np.float32)
    collapse, size = measure_collapse(scaled, labels), int(examples or len(labels))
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
        "forecast": _forecast(features, scaled, prior, labels, budget, size, seed),
    }
    sizes = np.bincount(labels)
    result["imbalance"] = float(sizes.max() / sizes.min())
    result["recommendation"] = recommendation(result)
    return Diagnosis(result, collapse, labels)


def _require_folds(labels: np.ndarray, names: Sequence[str]) -> None:
    sizes = np.bincount(labels[labels >= 0], minlength=len(names))
    small = [name for name, size in zip(names, sizes, strict=True) if size < forecast.FOLDS]
    if small:
        raise InputError(f"a diagnosis needs {forecast.FOLDS} examples a class: {listed(small)}")


def _summary(betas: np.ndarray, dimension: int) -> dict[str, float]:
    median = float(np.median(betas))
    return {"median": median, "max": float(betas.max()), "squared_times_p": median**2 * dimension}


def _forecast(
    features: np.ndarray,
    scaled: np.ndarray,
    prior: Preprocessing | None,
    labels: np.ndarray,
    budget: Budget,
    examples: int,
    seed: int,
) -> dict[str, Any]:
    classes, dimension = int(labels.max()) + 1, features.shape[1]

    def guesses(learner: Learner, rows: np.ndarray = features) -> np.ndarray:
        return forecast.held_out_guesses(learner, rows, labels, seed)

    def rehearsed(epsilon: float, remedies: Remedies) -> float:
        at_epsilon = make_budget(epsilon=epsilon, delta=budget.delta)
        learner = rehearsal(at_epsilon, examples, remedies, seed, prior)
        return zero_one_loss(labels, guesses(learner))

    curve = {e: rehearsed(e, Remedies()) for e in sorted({*_EPSILONS, budget.epsilon})}
    components = _COMPONENTS_PER_CLASS * classes
    with_pca = None
    if components < dimension <= _WIDEST_FOR_PCA:
        error = rehearsed(budget.epsilon, Remedies(pca=components))
        with_pca = {"components": components, "error": error}
    probe, by_mean = guesses(linear_probe, scaled), guesses(forecast.nearest_mean, scaled)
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
