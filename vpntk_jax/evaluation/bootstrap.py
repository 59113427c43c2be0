"""Percentile intervals for the scores, from resamples of whole persons, or else of images.

A resample is a column of weights, so one sparse product scores them all. scikit-learn would sort
every class's probabilities again for each.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from vpntk_jax.evaluation.outcomes import Outcomes

LEVEL = 0.95

_FEWEST, _MOST = 200, 1000
_WORK = 5 * 10**7  # Examples × classes × resamples, above which there are fewer resamples.


class Resamples(NamedTuple):
    unit_of: Int[np.ndarray, "example"]
    weights: Float[np.ndarray, "unit resample"]

    def totals(self, groups: Int[np.ndarray, "example"], count: int) -> np.ndarray:
        """How many examples of each group each resample holds."""
        ones, shape = np.ones(len(groups), np.float32), (count, len(self.weights))
        return scipy.sparse.csr_array((ones, (groups, self.unit_of)), shape) @ self.weights


def resamples_of(outcomes: Outcomes, seed: int) -> Resamples:
    names = np.arange(len(outcomes.truth)) if outcomes.persons is None else outcomes.persons
    units, unit_of = np.unique(names, return_inverse=True)
    count = int(np.clip(_WORK // outcomes.truth.size, _FEWEST, _MOST))
    random, weights = np.random.default_rng(seed), np.empty((len(units), count), np.float32)
    for column in weights.T:
        column[:] = np.bincount(random.integers(len(units), size=len(units)), minlength=len(units))
    return Resamples(unit_of, weights)


def resampled_counts(
    outcomes: Outcomes, resamples: Resamples
) -> Float[np.ndarray, "class truth decision resample"]:
    cells = 2 * outcomes.truth + outcomes.decisions
    return np.stack([resamples.totals(column, 4).reshape(2, 2, -1) for column in cells.T])


def resampled_aucs(outcomes: Outcomes, resamples: Resamples) -> Float[np.ndarray, "class resample"]:
    """The share of (positive, negative) pairs in the right order, with a tie as half."""
    aucs = []
    for positive, scores in zip(outcomes.truth.T, outcomes.probabilities.T, strict=True):
        # Only the order against positives matters: each is one level, and so is each gap.
        steps = np.unique(scores[positive])
        levels = steps.searchsorted(scores, "left") + steps.searchsorted(scores, "right")
        totals = resamples.totals(2 * levels + positive, 2 * (2 * len(steps) + 1))
        negatives, positives = totals[::2], totals[1::2]
        below = negatives.cumsum(axis=0) - negatives / 2
        ordered = (positives * below).sum(axis=0, dtype=np.float64)
        aucs.append(share(ordered, positives.sum(axis=0, dtype=np.float64) * negatives.sum(axis=0)))
    return np.stack(aucs)


def interval(values: Float[np.ndarray, "resample"], units: int) -> list[float] | None:
    """Over the resamples in which the score is defined.

    Where all of a few `units` are right, so is every resample, and that proves little. A score
    that never leaves 0 or 1 gets Clopper and Pearson's bound instead.
    """
    if not len(defined := values[~np.isnan(values)]):
        return None
    tail = (1 - LEVEL) / 2
    low, high = np.quantile(defined, [tail, 1 - tail]).tolist()
    bound = tail ** (1 / int(units))
    return [bound if low == 1 else low, 1 - bound if high == 0 else high]


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to take a share of."""
    return part / np.where(whole > 0, whole, np.nan)
