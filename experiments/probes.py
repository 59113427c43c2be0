"""Saved features of a public benchmark, and the scores of classifiers on them."""

import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np

import vpntk_jax
from vpntk_jax.classifier.head import Head
from vpntk_jax.data.labels.classes import classes_of
from vpntk_jax.data.sources.features import FeatureTable, open_features
from vpntk_jax.evaluation import metrics
from vpntk_jax.evaluation.outcomes import Outcomes, truth_of
from vpntk_jax.evaluation.probe import probe_head


def kept_features(path: pathlib.Path, data: str | pathlib.Path, **options: Any) -> FeatureTable:
    """`vpntk features`, unless `path` exists."""
    if not path.exists():
        vpntk_jax.features(data, out=path, **options)
    table = open_features(path)
    assert table is not None
    return table


def without_privacy(training: FeatureTable) -> Head:
    truth = truth_of(training, classes_of(training))
    return probe_head(training.features, truth, training.multi_label)


def outcomes_on(table: FeatureTable, probabilities: np.ndarray) -> Outcomes:
    classes = classes_of(table)
    return Outcomes(classes.names, truth_of(table, classes), probabilities, classes.multi_label)


def summary(runs: Sequence[Outcomes]) -> dict[str, float]:
    """Means over the runs, and the range of their AUC."""
    scores = [metrics.headline_scores(run) for run in runs]
    mean = {key: np.array([each[key] for each in scores], float) for key in scores[0]}
    errors = [metrics.calibration(run)["expected_error"] for run in runs]
    return {
        "auc": mean["auc"].mean(),
        "lowest": mean["auc"].min(),
        "highest": mean["auc"].max(),
        "accuracy": mean["accuracy"].mean(),
        "balanced accuracy": mean["balanced_accuracy"].mean(),
        "calibration error": float(np.mean(errors)),
    }
