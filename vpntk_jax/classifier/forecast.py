"""The error to expect of `train`, found by rehearsing it on public features. Not private."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
import sklearn.linear_model
import sklearn.model_selection
from jaxtyping import Int

from vpntk_jax.classifier.collapse import class_means
from vpntk_jax.classifier.preprocessing import Features, Preprocessing, unit_rows
from vpntk_jax.classifier.training import Remedies, train_head
from vpntk_jax.privacy.accountant import Accountant
from vpntk_jax.privacy.budget import Budget
from vpntk_jax.privacy.noise import SeededNoise

Labels = Int[np.ndarray, "example"]
# Learns from features and labels, and returns a function from features to labels.
Learner = Callable[[Features, Labels], Callable[[Features], Labels]]

FOLDS = 4

_LARGEST_RHO = 1e6  # Far past the point where noise matters.
_PROBE_GAIN = 10**0.5  # As C = 10, an argument that newer scikit-learn deprecates.


def held_out_guesses(learner: Learner, features: Features, labels: Labels, seed: int) -> Labels:
    """Each example's label according to a model that did not see it."""
    guesses = np.empty_like(labels)
    for seen, unseen in _folds(labels, seed):
        guesses[unseen] = learner(features[seen], labels[seen])(features[unseen])
    return guesses


def rehearsal(budget: Budget, examples: int, remedies: Remedies, seed: int) -> Learner:
    """The real training, with as much noise for each example as `examples` of them would get."""
    noise = SeededNoise(seed)

    def learn(features: Features, labels: Labels) -> Callable[[Features], Labels]:
        rho = min(budget.rho * (examples / len(labels)) ** 2, _LARGEST_RHO)
        accountant = Accountant(dataclasses.replace(budget, rho=rho), noise)
        head = train_head(features, labels, labels.max() + 1, accountant, remedies)
        return lambda unseen: head.probabilities(unseen).argmax(axis=1)

    return learn


def linear_probe(features: Features, labels: Labels) -> Callable[[Features], Labels]:
    """Logistic regression without privacy, on features prepared as for NoisyGD."""
    prepare = Preprocessing(unit_rows(features).mean(axis=0)).apply
    model = sklearn.linear_model.LogisticRegression(max_iter=1000)
    model.fit(_PROBE_GAIN * prepare(features), labels)
    return lambda unseen: model.predict(_PROBE_GAIN * prepare(unseen))


def nearest_mean(features: Features, labels: Labels) -> Callable[[Features], Labels]:
    means = class_means(features, labels)
    return lambda unseen: (unseen @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)


def _folds(labels: Labels, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    splitter = sklearn.model_selection.StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return splitter.split(labels, labels)
