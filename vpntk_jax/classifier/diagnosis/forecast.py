"""The error to expect of `train`, found by rehearsing it on public features. Not private."""

from collections.abc import Callable, Iterator

import numpy as np
import sklearn.model_selection
from jaxtyping import Int

from vpntk_jax.classifier.diagnosis.collapse import class_means
from vpntk_jax.classifier.preprocessing import Features

Labels = Int[np.ndarray, "example"]
Learner = Callable[[Features, Labels], Callable[[Features], Labels]]

FOLDS = 4


def held_out_guesses(learner: Learner, features: Features, labels: Labels, seed: int) -> Labels:
    """Each example's label according to a model that did not see it."""
    guesses = np.empty_like(labels)
    for seen, unseen in _folds(labels, seed):
        guesses[unseen] = learner(features[seen], labels[seen])(features[unseen])
    return guesses


def nearest_mean(features: Features, labels: Labels) -> Callable[[Features], Labels]:
    means = class_means(features, labels)
    return lambda unseen: (unseen @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)


def _folds(labels: Labels, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    splitter = sklearn.model_selection.StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return splitter.split(labels, labels)
