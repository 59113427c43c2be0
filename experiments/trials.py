"""The whole of `train` on public or simulated features, repeated with seeded noise."""

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from experiments.feature_files import Labelled
from vpntk_jax.boundary.classifier import train_head
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.diagnosis import simulator
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.rows import rows_of


def balanced_error(
    training: Labelled,
    test: Labelled,
    remedies: Remedies,
    *,
    epsilon: float,
    trials: int,
    seed: int,
    public: np.ndarray | None = None,
) -> float:
    noise, classes, scores = SeededNoise(seed), int(training.labels.max()) + 1, []
    rows = rows_of(training.labels, features=training.features)
    for _ in range(trials):
        account = Account(make_budget(epsilon=epsilon), noise)
        head = train_head(rows, classes, account, remedies, public)
        guesses = head.probabilities(test.features).argmax(axis=1)
        scores.append(balanced_accuracy_score(test.labels, guesses))
    return 1 - float(np.mean(scores))


def simulated(
    scenario: simulator.Scenario, random: np.random.Generator
) -> tuple[Labelled, Labelled]:
    """A training set, and a balanced test set of 100 examples a class."""
    tested = np.arange(scenario.classes).repeat(100)
    test = Labelled(simulator.features_of(scenario, tested, random), tested)
    return Labelled(*simulator.training_set(scenario, random)), test
