"""The best attacker there is, who knows both data sets and sees every noised sum, many times over.

A job runs once on each data set, up to its noise. Both runs get the same answers, so that later
sums are compared given the earlier ones, as composition requires. The coordinates in which the
sums differ then go through the real mechanisms, with all the trials side by side in one array.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from vpntk_jax.privacy.accountant import Account, GaussianMechanism
from vpntk_jax.privacy.budget import Budget

# Spends an accountant's whole budget on one data set, and returns what it would publish.
Job = Callable[[Account], Any]
Scores = Float[np.ndarray, "trial"]


class _Listener(GaussianMechanism):
    """Keeps each sum, and answers with zeros: one of the answers that noise could have given."""

    def __init__(self, real: GaussianMechanism):
        vars(self).update(vars(real))
        self.sums: list[np.ndarray] = []

    def __call__(self, total: np.ndarray) -> np.ndarray:
        self.sums.append(np.array(total).ravel())
        return np.zeros_like(total)

    def noised(self, totals: Float[np.ndarray, "trial value"]) -> Float[np.ndarray, "trial value"]:
        """One use of the real mechanism, with the noise that the job paid for."""
        self._size = totals.size
        return super().__call__(totals)


class _Recorder(Account):
    def __init__(self, real: Account, listeners: list[_Listener]):
        vars(self).update(vars(real))
        self._listeners = listeners

    def part(self, *terms: Any, **named: Any) -> Account:
        return _Recorder(super().part(*terms, **named), self._listeners)

    def gaussian(self, *terms: Any, **named: Any) -> GaussianMechanism:
        self._listeners.append(_Listener(super().gaussian(*terms, **named)))
        return self._listeners[-1]


def attack(budget: Budget, without: Job, planted: Job, trials: int) -> tuple[Scores, Scores]:
    """The log-likelihood ratio for the canary, in each trial without it and in each with it."""
    (first, first_seen), (second, second_seen) = _record(budget, without), _record(budget, planted)
    if not _same(first_seen, second_seen):  # Something went past the noise.
        return -np.ones(trials), np.ones(trials)
    scores = sum(_scores(*pair, trials) for pair in zip(first, second, strict=True))
    return tuple(np.zeros((2, trials)) + scores)


def _record(budget: Budget, job: Job) -> tuple[list[_Listener], Any]:
    """The job's mechanisms, and all that anyone can see of it besides their noised values."""
    listeners: list[_Listener] = []
    result = job(_Recorder(Account(budget), listeners))
    return listeners, (result, [(each.spend, len(each.sums)) for each in listeners])


def _same(one: Any, other: Any) -> bool:
    (leaves, layout), (other_leaves, other_layout) = map(jax.tree.flatten, (one, other))
    return operator.eq(layout, other_layout) and all(map(np.array_equal, leaves, other_leaves))


def _scores(without: _Listener, planted: _Listener, trials: int) -> Float[np.ndarray, "2 trial"]:
    scores, sums = np.zeros((2, trials)), np.array([without.sums, planted.sums])
    # Where the sums agree to rounding, the noised values tell an attacker nothing.
    moved = (abs(sums[1] - sums[0]) > 1e-9 * planted.clip).any(axis=0)
    for both in sums[..., moved].swapaxes(0, 1):
        step = (both[1] - both[0]) / planted.spend.noise_stddev**2
        for world, mechanism in enumerate((without, planted)):
            noised = mechanism.noised(np.tile(both[world], (trials, 1)))
            scores[world] += (noised - both.mean(axis=0)) @ step
    return scores
