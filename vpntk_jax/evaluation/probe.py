"""A linear probe without privacy."""

from collections.abc import Callable

import numpy as np
import sklearn.linear_model
from jaxtyping import Int

from vpntk_jax.classifier.head import Head
from vpntk_jax.classifier.preprocessing import Features, Preprocessing, unit_rows
from vpntk_jax.evaluation.outcomes import Truth

Labels = Int[np.ndarray, "example"]
# Learns from features and labels, and returns a function from features to labels.
Learner = Callable[[Features, Labels], Callable[[Features], Labels]]
_PROBE_GAIN = 10**0.5  # As C = 10, an argument that newer scikit-learn deprecates.
_NEVER = -1000  # As a logit.


def linear_probe(features: Features, labels: Labels) -> Callable[[Features], Labels]:
    """Logistic regression without privacy, on features prepared as for NoisyGD."""
    names, indices = np.unique(labels, return_inverse=True)
    head = probe_head(features, indices[:, None] == np.arange(len(names)), False)
    return lambda unseen: names[head.logits(unseen).argmax(axis=1)]


def probe_head(features: Features, truth: Truth, multi_label: bool) -> Head:
    """The same probe, or one for each finding. What no example has gets probability 0."""
    prepare = Preprocessing(unit_rows(features).mean(axis=0))
    inputs = _PROBE_GAIN * prepare.apply(features)

    def fitted(labels: Labels, count: int) -> np.ndarray:
        """Each class's weights, and then its offset."""
        rows, seen = np.zeros((count, inputs.shape[1] + 1)), np.unique(labels)
        rows[np.setdiff1d(np.arange(count), seen), -1] = _NEVER
        if len(seen) > 1:
            model = sklearn.linear_model.LogisticRegression(max_iter=1000).fit(inputs, labels)
            found = np.column_stack([_PROBE_GAIN * model.coef_, model.intercept_])
            rows[seen[-len(found) :]] = found  # Of two classes, only the second has weights.
        return rows

    if multi_label:
        rows = np.concatenate(
            [np.diff(fitted(column.astype(int), 2), axis=0) for column in truth.T]
        )
    else:
        rows = fitted(truth.argmax(axis=1), truth.shape[1])
    head = Head(prepare, rows[:, :-1], truth.sum(axis=0), len(truth) if multi_label else None)
    return head.shifted(rows[:, -1])
