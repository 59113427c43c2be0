"""The real training on public features, with seeded noise, to forecast its error."""

import dataclasses
from collections.abc import Callable

from vpntk_jax.boundary.classifier.training import Method, train_head
from vpntk_jax.classifier.head import Remedies
from vpntk_jax.classifier.preprocessing import Features, Preprocessing
from vpntk_jax.evaluation.probe import Labels, Learner
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import Budget
from vpntk_jax.privacy.noise import SeededNoise
from vpntk_jax.privacy.rows import rows_of

_LARGEST_RHO = 1e6  # Far past the point where noise matters.


def rehearsal(
    budget: Budget, examples: int, remedies: Remedies, seed: int, prior: Preprocessing | None = None
) -> Learner:
    """The real training, with as much noise for each example as `examples` of them would get."""
    noise = SeededNoise(seed)

    def learn(features: Features, labels: Labels) -> Callable[[Features], Labels]:
        rho = min(budget.rho * (examples / len(labels)) ** 2, _LARGEST_RHO)
        account = Account(dataclasses.replace(budget, rho=rho), noise)
        rows = rows_of(labels, features=features)
        head = train_head(rows, int(labels.max()) + 1, account, Method(remedies, prior))
        return lambda unseen: head.probabilities(unseen).argmax(axis=1)

    return learn
