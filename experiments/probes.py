"""A linear probe without privacy, and a clinical reader's scores of a classifier."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn import calibration, metrics, pipeline, preprocessing
from sklearn.linear_model import LogisticRegression

from experiments import reporting

_GAIN = 10**0.5  # As C = 10, an argument that newer scikit-learn deprecates.


def preparation() -> pipeline.Pipeline:
    """As NoisyGD prepares features, but with their exact centre and scales."""
    return pipeline.make_pipeline(preprocessing.StandardScaler(), preprocessing.Normalizer())


def probe(features: np.ndarray, labels: np.ndarray) -> pipeline.Pipeline:
    gain = preprocessing.FunctionTransformer(lambda rows: _GAIN * rows)
    model = pipeline.make_pipeline(preparation(), gain, LogisticRegression(max_iter=1000))
    return model.fit(features, labels)


class Answers(NamedTuple):
    """Each of the shape examples × findings."""

    probabilities: np.ndarray
    decisions: np.ndarray

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers(self.probabilities[rows], self.decisions[rows])


def without_privacy(features: np.ndarray, truth: np.ndarray, unseen: np.ndarray) -> Answers:
    """A probe for each finding. One that all examples have, or none, is answered so."""
    found = [
        probe(features, has).predict_proba(unseen)[:, 1]
        if 0 < has.mean() < 1
        else np.full(len(unseen), float(has[0]))
        for has in truth.T
    ]
    return Answers(np.column_stack(found), np.column_stack(found) > 0.5)


def summary(truth: np.ndarray, runs: Sequence[Answers]) -> dict[str, float]:
    """Means over the runs and over the findings that vary, and the range of the runs' AUC."""
    varying = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    scores = np.full((len(runs), 4), np.nan)
    for at, (chances, said) in enumerate(runs if len(varying) else ()):
        scores[at] = np.mean([_scores(truth[:, c], chances[:, c], said[:, c]) for c in varying], 0)
    names = ("accuracy", "balanced accuracy", "calibration error")
    others = dict(zip(names, scores.mean(axis=0)[1:], strict=True))
    return reporting.spread(scores[:, 0].tolist(), "auc") | others


def _scores(truth: np.ndarray, chances: np.ndarray, said: np.ndarray) -> list[float]:
    # Bins of equal counts, so that their plain mean is the expected error.
    true, stated = calibration.calibration_curve(truth, chances, n_bins=10, strategy="quantile")
    return [
        metrics.roc_auc_score(truth, chances),
        metrics.accuracy_score(truth, said),
        metrics.balanced_accuracy_score(truth, said),
        np.abs(true - stated).mean(),
    ]
