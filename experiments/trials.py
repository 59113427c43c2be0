"""The whole of `noisy_gd` on public or simulated features, repeated."""

import dp_accounting
import numpy as np
from sklearn.metrics import balanced_accuracy_score

from experiments import simulator
from experiments.feature_files import Labelled
from vpntk_jax import Accountant, Classifier, ClassifierConfig, Dataset, noisy_gd

DELTA = 1e-5

_LARGEST_RHO = 1e3  # That an accountant takes.
# Copies count as one example, and may not be both public and sensitive. A simulation is full of
# them, so each of its rows is moved this far.
_JITTER = 0.01


def rho_of(epsilon: float) -> float:
    return 0.5 / dp_accounting.get_sigma_gaussian(epsilon, DELTA) ** 2


def as_if_larger(data: Dataset, epsilon: float, times: float) -> Classifier:
    """With as much noise for each example as `times` as many of them would get."""
    return noisy_gd(data, Accountant(rho=min(rho_of(epsilon) * times**2, _LARGEST_RHO)))


def guesses(classifier: Classifier, features: np.ndarray) -> np.ndarray:
    return classifier.decisions(features).argmax(axis=1)


def accuracy(classifier: Classifier, test: Labelled) -> float:
    return float(np.mean(guesses(classifier, test.features) == test.labels))


def balanced_error(
    training: Labelled,
    test: Labelled,
    config: ClassifierConfig,
    trials: int,
    public: np.ndarray | None = None,
) -> float:
    """At ε = 1."""
    data, scores = training.as_sensitive(), []
    for _ in range(trials):
        classifier = noisy_gd(data, Accountant(epsilon=1), config, public_data=public)
        scores.append(balanced_accuracy_score(test.labels, guesses(classifier, test.features)))
    return 1 - float(np.mean(scores))


def simulated(
    scenario: simulator.Scenario, random: np.random.Generator
) -> tuple[Labelled, Labelled]:
    """A training set, and a balanced test set of 100 examples a class."""
    tested = np.arange(scenario.classes).repeat(100)
    test = Labelled(simulator.features_of(scenario, tested, random), tested)
    features, labels = simulator.training_set(scenario, random)
    jitter = _JITTER / scenario.dimension**0.5 * random.standard_normal(features.shape, np.float32)
    return Labelled(features + jitter, labels), test
