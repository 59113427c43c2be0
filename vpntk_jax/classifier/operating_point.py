"""The threshold at which a class is found with a wanted sensitivity, from a noised histogram.

Summing noised bins would add up their noise. So each example adds a column of the square root of
the matrix that accumulates (arXiv 2202.11205), and the other root is applied afterwards.
"""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.special
from jaxtyping import Float

from vpntk_jax.classifier.head import Head
from vpntk_jax.errors import InputError, listed
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.report import Noised
from vpntk_jax.privacy.rows import Columns

_EDGES = np.sinh(np.linspace(-3.2, 3.2, 25))  # Of the log odds; fine near even odds.
BINS = len(_EDGES) + 1

_ROOT = np.tril(scipy.linalg.toeplitz(np.abs(scipy.special.binom(-0.5, np.arange(BINS)))))
CLIP = float(np.linalg.norm(_ROOT[:, 0]))
NOISE_GAIN = CLIP**2  # On a count below an edge, over the noise multiplier.

_STDDEVS = 1.96
_NEGATIVE = re.compile(
    "0|absent|benign|control|false|healthy|neg(ative)?|none|normal|uninfected|no[nt]?([ _-].*)?",
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """Measured on the training data. Each range covers the noise and the sample, at 95 %."""

    positive: str
    target: float
    threshold: float  # Of the positive's probability; among several, against its best rival alone.
    sensitivity: tuple[float, float, float]  # The estimate, and the low and high ends of its range.
    specificity: tuple[float, float, float]


class Target(NamedTuple):
    sensitivity: float
    positive: int  # The class's index.
    name: str


def positive_class(classes: Sequence[str], named: str | None, multi_label: bool) -> int | None:
    """The one that is `named`; or the only finding; or of two classes, the one that is not
    called normal, negative or the like."""
    if named is not None:
        if named not in classes:
            raise InputError(f"--positive must be one of {listed(classes)}, not {named}")
        return classes.index(named)
    if multi_label:
        return 0 if len(classes) == 1 else None
    others = [index for index, name in enumerate(classes) if not _NEGATIVE.fullmatch(name)]
    return others[0] if len(classes) == 2 and len(others) == 1 else None


def target_of(
    sensitivity: float | None, named: str | None, classes: Sequence[str], multi_label: bool
) -> Target | None:
    if sensitivity is None:
        if named is not None:
            raise InputError("--positive names the class for --sensitivity, which is missing")
        return None
    if (positive := positive_class(classes, named, multi_label)) is None:
        raise InputError(f"--sensitivity for which of {listed(classes)}? Name it with --positive")
    return Target(float(sensitivity), positive, classes[positive])


def histogram(head: Head, batch: Columns, *, positive: int) -> dict[str, Factors]:
    """Each row's bin, in the first half of the result for a negative and else in the second."""
    logits, labels = head.compiled_logits(batch["features"]), batch["labels"]
    odds = logits[:, positive]
    if not head.multi_label:
        odds -= jnp.delete(logits, positive, axis=1).max(axis=1)
    is_positive = labels[:, positive] > 0 if head.multi_label else labels == positive
    column = jnp.asarray(_ROOT.T, jnp.float32)[(odds[:, None] > _EDGES).sum(axis=1)]
    sides = jnp.stack([~is_positive, is_positive], axis=1)[..., None] * column[:, None]
    return {"threshold": as_factors(sides.reshape(len(sides), -1))}


def chosen(sums: Noised, target: Target) -> OperatingPoint:
    """From the noised sum of `histogram`."""
    below = sums.value.reshape(2, BINS) @ _ROOT.T
    (negatives, others), (positives, count) = map(_shares_below, below)
    # Where the positives leave a gap, any threshold in it would do; the slope picks the middle.
    slope = 1e-6 * np.linspace(-1, 1, len(_EDGES))
    odds = float(np.interp(1 - target.sensitivity, positives + slope, _EDGES))

    def estimate(share: float, size: float) -> tuple[float, float, float]:
        variance = (sums.noise_stddev * CLIP / size) ** 2 + share * (1 - share) / size
        reach = _STDDEVS * variance**0.5
        return share, float(max(share - reach, 0)), float(min(share + reach, 1))

    return OperatingPoint(
        positive=target.name,
        target=target.sensitivity,
        threshold=float(scipy.special.expit(odds)),
        sensitivity=estimate(1 - float(np.interp(odds, _EDGES, positives)), count),
        specificity=estimate(float(np.interp(odds, _EDGES, negatives)), others),
    )


def with_threshold(head: Head, positive: int, threshold: float) -> Head:
    others = 0.5 if head.multi_label else 1 - threshold
    keeps_others = head.multi_label and head.thresholds is not None
    thresholds = np.full(len(head.counts), head.thresholds if keeps_others else others, np.float32)
    thresholds[positive] = threshold
    return head._replace(thresholds=thresholds)


def _shares_below(counts: Float[np.ndarray, "bin"]) -> tuple[Float[np.ndarray, "edge"], float]:
    """Made to rise, as true ones do; and the count of all."""
    rising = scipy.optimize.isotonic_regression(counts).x
    size = max(float(rising[-1]), 1.0)
    return (rising[:-1] / size).clip(0, 1), size
