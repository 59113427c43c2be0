"""The scores that a clinical reader expects. One that is undefined, such as the sensitivity of
a class with no example, is None."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sklearn.metrics
from jaxtyping import Float

from vpntk_jax.evaluation import bootstrap
from vpntk_jax.evaluation.bootstrap import share
from vpntk_jax.evaluation.outcomes import Outcomes

_CALIBRATION_BINS = 10
_BY_CLASS = ("class_auc", "sensitivity", "specificity")


def clinical_scores(outcomes: Outcomes, seed: int) -> dict[str, Any]:
    names, truth, decisions = outcomes.classes, outcomes.truth, outcomes.decisions
    counts = _counts(outcomes)
    scores = _from_counts(counts, class_aucs(outcomes), outcomes.multi_label)
    resamples = bootstrap.resamples_of(outcomes, seed)
    resampled = _from_counts(
        bootstrap.resampled_counts(outcomes, resamples),
        bootstrap.resampled_aucs(outcomes, resamples),
        outcomes.multi_label,
    )
    if outcomes.multi_label:
        confusion, right = counts, (truth == decisions).mean(axis=0)
    else:
        pair, right = (truth.argmax(axis=1), decisions.argmax(axis=1)), scores["sensitivity"]
        confusion = sklearn.metrics.confusion_matrix(*pair, labels=np.arange(len(names)))
    return _named(scores, names) | {
        "class_accuracy": {n: float(r) for n, r in zip(names, right, strict=True) if r >= 0},
        "classes": list(names),
        "multi_label": outcomes.multi_label,
        "examples": len(truth),
        "confusion_matrix": confusion.tolist(),
        "calibration": calibration(outcomes),
        "intervals": _intervals(resampled, outcomes, resamples),
        "unfamiliar": None if outcomes.unfamiliar is None else float(outcomes.unfamiliar.mean()),
        "groups": _group_scores(outcomes, seed),
        "bootstrap": {
            "level": bootstrap.LEVEL,
            "unit": "image" if outcomes.persons is None else "person",
            "units": resamples.weights.shape[0],
            "resamples": resamples.weights.shape[1],
        },
    }


def brief_scores(outcomes: Outcomes, seed: int) -> dict[str, Any]:
    """The shares and AUCs with their intervals, for all examples and for each group."""
    scores = clinical_scores(outcomes, seed)
    return {
        key: scores[key]
        for key in (*scores["intervals"], "examples", "intervals", "unfamiliar", "groups")
    }


def _group_scores(outcomes: Outcomes, seed: int) -> dict[str, Any] | None:
    if (groups := outcomes.groups) is None:
        return None
    whole = outcomes._replace(groups=None)
    return {
        name: {
            key: value
            for key, value in brief_scores(whole.subset(groups == name), seed).items()
            if key != "groups"
        }
        for name in np.unique(groups).tolist()
    }


def headline_scores(outcomes: Outcomes) -> dict[str, float | None]:
    scores = _from_counts(_counts(outcomes), class_aucs(outcomes), outcomes.multi_label)
    return {key: _plain(value) for key, value in scores.items() if key not in _BY_CLASS}


def class_aucs(outcomes: Outcomes) -> Float[np.ndarray, "class"]:
    """Each class against the rest; NaN unless it has both positive and negative examples."""
    return np.array(
        [
            sklearn.metrics.roc_auc_score(truth, scores) if 0 < truth.mean() < 1 else np.nan
            for truth, scores in zip(outcomes.truth.T, outcomes.probabilities.T, strict=True)
        ]
    )


def roc_curves(outcomes: Outcomes) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """False and true positive rates, for the classes that have an AUC."""
    columns = zip(outcomes.classes, outcomes.truth.T, outcomes.probabilities.T, strict=True)
    return {
        name: sklearn.metrics.roc_curve(truth, scores)[:2]
        for name, truth, scores in columns
        if 0 < truth.mean() < 1
    }


def calibration(outcomes: Outcomes) -> dict[str, Any]:
    """How often what is given a probability comes true: the likeliest class, or every finding."""
    claims = np.ones_like(outcomes.truth) if outcomes.multi_label else outcomes.decisions
    stated, true = outcomes.probabilities[claims], outcomes.truth[claims]
    counts, stated_sums, true_sums = (
        np.histogram(stated, _CALIBRATION_BINS, (0, 1), weights=weights)[0]
        for weights in (None, stated.astype(float), true.astype(float))
    )
    brier = sklearn.metrics.brier_score_loss(outcomes.truth.ravel(), outcomes.probabilities.ravel())
    return {
        "expected_error": float(np.abs(stated_sums - true_sums).sum() / len(stated)),
        "brier_score": float(brier),
        "bins": [
            {"count": int(count), "probability": float(said / count), "frequency": float(n / count)}
            for count, said, n in zip(counts, stated_sums, true_sums, strict=True)
            if count
        ],
    }


def _intervals(
    resampled: Mapping[str, np.ndarray], outcomes: Outcomes, resamples: bootstrap.Resamples
) -> dict[str, Any]:
    """Each with the number of persons, or images, that its score rests on."""
    positive, negative = (
        np.array([len(np.unique(resamples.unit_of[rows])) for rows in side.T])
        for side in (outcomes.truth, ~outcomes.truth)
    )
    fewer = np.minimum(positive, negative)
    by_class = dict(zip(_BY_CLASS, (fewer, positive, negative), strict=True))
    everyone = len(resamples.weights)
    rarest = int(fewer[fewer > 0].min(initial=everyone))
    return {
        key: dict(
            zip(outcomes.classes, map(bootstrap.interval, values, by_class[key]), strict=True)
        )
        if key in by_class
        else bootstrap.interval(values, everyone if key == "accuracy" else rarest)
        for key, values in resampled.items()
    }


def _counts(outcomes: Outcomes) -> Float[np.ndarray, "class truth decision"]:
    columns = zip(outcomes.truth.T, outcomes.decisions.T, strict=True)
    return np.stack([sklearn.metrics.confusion_matrix(*c, labels=[0, 1]) for c in columns])


def _from_counts(
    counts: Float[np.ndarray, "class truth decision *resample"],
    aucs: Float[np.ndarray, "class *resample"],
    multi_label: bool,
) -> dict[str, np.ndarray]:
    totals = counts.sum(axis=2, dtype=np.float64)
    specificity, sensitivity = (share(counts[:, side, side], totals[:, side]) for side in (0, 1))
    if multi_label:
        accuracy = (counts[:, 0, 0] + counts[:, 1, 1]).sum(axis=0) / totals.sum(axis=(0, 1))
        balanced = _mean((sensitivity + specificity) / 2)
    else:
        accuracy = counts[:, 1, 1].sum(axis=0) / totals[:, 1].sum(axis=0)
        balanced = _mean(sensitivity)
    by_class = dict(zip(_BY_CLASS, (aucs, sensitivity, specificity), strict=True))
    return {"accuracy": accuracy, "balanced_accuracy": balanced, "auc": _mean(aucs)} | by_class


def _mean(by_class: np.ndarray) -> np.ndarray:
    """Over the classes that have the score."""
    return share(np.nansum(by_class, axis=0), np.isfinite(by_class).sum(axis=0))


def _plain(score: np.ndarray) -> float | None:
    return None if np.isnan(score) else float(score)


def _named(scores: Mapping[str, np.ndarray], names: Sequence[str]) -> dict[str, Any]:
    return {
        key: dict(zip(names, map(_plain, value), strict=True))
        if key in _BY_CLASS
        else _plain(value)
        for key, value in scores.items()
    }
