"""A run's verdict, from noised class sizes, the samples and the labeller. All are released values.

It can tell that a run has failed. That one has succeeded, only real test images can tell.
"""

import collections
import decimal
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from vpntk_jax.classifier.labeller import Scorer
from vpntk_jax.errors import listed
from vpntk_jax.files.prompts import Fitted
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.privacy.budget import NEIGHBOURS, Budget, epsilon_of
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.reports import cautions
from vpntk_jax.reports.verdict import Verdict
from vpntk_jax.synthesis.assignment import balanced


class Limits(NamedTuple):
    """A class under the first has failed, and one under the second is in doubt."""

    failed: float
    doubted: float


# A class's size over `budget_noise`. At ε = 1 these are about 110 and 750 images.
SIZE = Limits(30, 200)
# One minus the mean correlation of two thumbnails. Real chest X-rays have 0.26, and cells more.
_VARIETY = Limits(0.05, 0.1)
# The share of a class's samples that the labeller puts there too, where chance gives 0. X-rays
# that had 0.5 still taught 78 %.
_AGREEMENT = Limits(0.2, 0.4)

_RHOS = (1e-9, 1e3)  # Outside them, no ε is worth naming.
_THUMBNAIL = 32
_LOOKED_AT, _A_CLASS = 400, (8, 100)  # In all; and the fewest that tell anything, and the most.
_HEADLINES = {
    "poor": "These samples are unlikely to teach their classes.",
    "doubtful": "These samples may teach much less than real images would.",
    "good": "The released values show no fault in this run.",
}


class Evidence(NamedTuple):
    """NaN where there is none."""

    variety: Float[np.ndarray, "group"]
    agreement: Float[np.ndarray, "group"]


def budget_noise(budget: Budget | PrivacyReport) -> float:
    """On one sum that took the whole budget. Unlike a real sum's, it is known beforehand."""
    return NEIGHBOURS[budget.neighbours] / math.sqrt(2 * budget.rho)


def first_kept(samples: Iterable[Sample], groups: int, kept: list[Sample]) -> Iterator[Sample]:
    """Passes the samples on, and adds to `kept` as many as `evidence_of` needs."""
    each, seen = np.clip(_LOOKED_AT // groups, *_A_CLASS), collections.Counter[int]()
    for sample in samples:
        seen[sample.label] += 1
        if seen[sample.label] <= each:
            kept.append(sample._replace(pixels=sample.pixels.copy()))  # Or its whole batch stays.
        yield sample


def evidence_of(fitted: Fitted, scorer: Scorer | None, samples: Sequence[Sample]) -> Evidence:
    pixels, labels = np.stack([s.pixels for s in samples]), np.array([s.label for s in samples])
    variety, agreement = np.full((2, fitted.groups), np.nan)
    told = np.flatnonzero(np.bincount(labels) >= _A_CLASS[0])
    variety[told] = [_variety(pixels[labels == group]) for group in told]
    # The labeller alone gives samples their findings, so it cannot but agree with those.
    if len(told) and scorer and not fitted.multi_label:
        # Its bias is taken out first: blur alone makes it give all X-rays to one class.
        found = balanced(
            scorer(pixels), np.bincount(labels, minlength=fitted.groups) + 1e-9
        ).argmax(axis=1)
        hits = np.array([np.mean(found[labels == group] == group) for group in told])
        agreement[told] = (hits * fitted.groups - 1) / (fitted.groups - 1)
    return Evidence(variety, agreement)


def verdict_on(fitted: Fitted, evidence: Evidence | None = None) -> Verdict | None:
    """Poor if half of the classes have failed, and doubtful if any is in doubt. Without
    `evidence` there is a verdict only if the sizes are bad."""
    noise = math.hypot(*map(budget_noise, fitted.privacy.single_spends))
    unknown = np.full(fitted.groups, np.nan)
    sizes = unknown if fitted.counts is None else fitted.counts / noise
    sizes = sizes if fitted.sizes_over_noise is None else fitted.sizes_over_noise
    variety, agreement = evidence or (unknown, unknown)
    unit, classes = fitted.privacy.unit, fitted.classes
    findings = [
        _Finding(
            sizes,
            SIZE,
            "By their noised counts, these classes are too small for this epsilon",
            "By their noised counts, these classes are small for this epsilon",
            f" A class needs about {_rounded(SIZE.doubted * noise):,.0f} {unit}s; `vpntk plan` "
            "says which epsilon would do instead, and `fit` can join other sites' releases.",
        ),
        _Finding(
            variety,
            _VARIETY,
            "These classes' samples are nearly one picture",
            "These classes' samples are much alike",
            " Compare grid.png with the real images.",
        ),
        _Finding(
            agreement,
            _AGREEMENT,
            "The labeller cannot tell these classes' samples from others",
            "The labeller often takes these classes' samples for others",
            " Refitting with other --steps or another --generator is free.",
        ),
    ]
    # Small classes whose samples were also much alike taught X-rays little more than chance.
    failed = sum(one.failed(classes) * 1 + one.doubted(classes) for one in findings) >= 2
    reasons = [reason for finding in findings if (reason := finding.reason(classes))]
    if reasons:
        level = "poor" if np.mean(failed) >= 0.5 else "doubtful"
        return Verdict(level, _HEADLINES[level], reasons)  # type: ignore[arg-type]
    advice = "Only real test images can show what its samples teach: see `vpntk evaluate`."
    return evidence and Verdict("good", _HEADLINES["good"], [advice])


def outlook_for(size: float, budget: Budget, unit: str) -> dict[str, Any]:
    """Before a spend: the verdict on classes of this size, and the size or ε for a good one."""
    noise = budget_noise(budget)
    level = ("poor", "doubtful", "good")[np.searchsorted(SIZE, size / noise, side="right")]
    enough = int(_rounded(SIZE.doubted * noise))
    rho = budget.rho * (SIZE.doubted * noise / size) ** 2
    epsilon = _rounded(epsilon_of(rho, budget.delta)) if _RHOS[0] < rho < _RHOS[1] else None
    advice = f"The classes are large enough for this epsilon, which needs {enough:,} {unit}s."
    if level != "good":
        advice = (
            f"{_HEADLINES[level]} The classes are {'too ' * (level == 'poor')}small for this "
            f"epsilon. About {enough:,} {unit}s a class would do"
        )
        advice += f", or epsilon = {epsilon:g}." if epsilon else "."
        if epsilon and cautions.about_total(epsilon, budget.delta, rho):
            advice += " That epsilon would protect only weakly."
    return {
        "unit": unit,
        "verdict": level,
        "advice": advice,
        "enough_per_class": enough,
        "enough_epsilon": epsilon,
    }


def _rounded(value: float) -> float:
    """Upwards, to two digits.

    >>> _rounded(746.1), _rounded(0.3001)
    (750.0, 0.31)
    """
    return float(decimal.Context(2, decimal.ROUND_UP).create_decimal_from_float(value))


class _Finding(NamedTuple):
    values: Float[np.ndarray, "group"]
    limits: Limits
    if_failed: str
    if_doubted: str
    way_forward: str

    def failed(self, classes: Sequence[str]) -> np.ndarray:
        return self.values[: len(classes)] < self.limits.failed

    def doubted(self, classes: Sequence[str]) -> np.ndarray:
        return self.values[: len(classes)] < self.limits.doubted

    def reason(self, classes: Sequence[str]) -> str | None:
        failed, names = self.failed(classes), np.array(classes, object)
        doubted = self.doubted(classes) & ~failed
        parts = [
            f"{text}: {listed(list(names[rows]), 30)}."
            for text, rows in ((self.if_failed, failed), (self.if_doubted, doubted))
            if rows.any()
        ]
        return " ".join(parts) + self.way_forward if parts else None


def _variety(pixels: np.ndarray) -> float:
    count, size = pixels.shape[:2]
    side = min(size, _THUMBNAIL)
    grey = pixels.reshape(count, side, size // side, side, -1).mean(axis=(2, 4)).reshape(count, -1)
    grey -= grey.mean(axis=1, keepdims=True)
    grey /= np.linalg.norm(grey, axis=1, keepdims=True) + 1e-9
    return float(grey.var(axis=0, ddof=1).sum())
