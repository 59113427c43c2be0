"""What a user should be told about a run. All of it follows from noised or public values."""

import math
from collections.abc import Sequence

import numpy as np

from vpntk_jax.errors import listed
from vpntk_jax.presets.quality import steps_before_noise
from vpntk_jax.privacy.budget import Budget, make_budget
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.reports import attacker

_WEAK = "Weak protection."
# Of true positives at 1 % false ones: past ε = 4.6 at δ = 1e-5. The line is ours, not a standard's.
_WEAK_RATE = 0.1
_LARGEST_EPSILON = 1e3  # That `make_budget` converts.

# A loss of 1 is that of an empty embedding.
_HIGH_LOSS, _STILL_FALLING, _FEWEST_STEPS = 0.4, 0.1, 100


def about_budget(budget: Budget) -> list[str]:
    """For the terminal, before the spend."""
    return about_total(budget.epsilon, budget.delta, budget.rho)


def about_total(epsilon: float, delta: float, rho: float, when: str = "At") -> list[str]:
    if (rate := attacker.true_positive_rate(rho)) <= _WEAK_RATE:
        return []
    return [
        f"{_WEAK} {when} epsilon = {epsilon:.4g} and delta = {delta:g}, the guarantee lets an "
        f"attacker recognise up to {rate:.1%} of those who are in the data, at 1% false "
        "positives. Do not publish on the strength of it alone."
    ]


def weak_protection(privacy: PrivacyReport, counts: np.ndarray | None = None) -> list[str]:
    """Every reason why the guarantee protects little, or nothing. These lead page and terminal."""
    if not privacy.private:
        return ["NOT PRIVATE: the noise was seeded, so anyone can remove it. Do not share this."]
    reasons = about_total(privacy.epsilon, privacy.delta, privacy.rho) or _by_ledger(privacy)
    size = privacy.size or (0 if counts is None else counts.sum())
    if size * privacy.delta > 1:
        reasons.append(
            f"{_WEAK} delta = {privacy.delta:g} is above one over the data's size (about "
            f"{size:,.0f}), so by itself it would allow some {privacy.unit}s to be published "
            f"whole. Data of this size needs --delta={10.0 ** -math.ceil(math.log10(10 * size)):g}."
        )
    return reasons


def _by_ledger(privacy: PrivacyReport) -> list[str]:
    """Strong runs on the same data can add up to a weak whole."""
    totals = [
        make_budget(epsilon=min(spent, _LARGEST_EPSILON), delta=one.delta)
        for one in privacy.single_spends
        if one.occasion and (spent := one.occasion.ledger_spent_epsilon or 0) > one.epsilon
    ]
    worst = max(totals, key=lambda total: total.rho, default=privacy)
    when = "With the earlier runs on the same data, at"
    return about_total(worst.epsilon, worst.delta, worst.rho, when)


def about_spend(
    privacy: PrivacyReport, classes: Sequence[str], counts: np.ndarray | None
) -> list[str]:
    """`counts` may end with one more, of the images that have none of several labels."""
    if counts is None:
        return []
    smallest = privacy.smallest_useful_class
    if small := [name for name, count in zip(classes, counts, strict=False) if count < smallest]:
        return [
            f"By their noised counts these classes have under {smallest:.0f} {privacy.unit}s, "
            f"too small for this epsilon, and will be learned poorly: {listed(small, 30)}"
        ]
    return []


def about_fit(losses: np.ndarray, privacy: PrivacyReport, counts: np.ndarray | None) -> list[str]:
    if not len(losses):
        return []
    smallest = privacy.smallest_useful_class
    allowed = math.inf if counts is None else steps_before_noise(counts, smallest)
    if len(losses) > 2 * allowed:
        return [
            f"These classes are small for this epsilon, so a fit of {len(losses):,} steps may have "
            f"learned the noise. Refitting with --steps={allowed} is free."
        ]
    if len(losses) >= allowed:  # More steps would lower the loss, and the accuracy with it.
        return []
    *_, before, last = (part.mean() for part in np.array_split(losses.repeat(4), 4))
    falling = last > 0 and before - last > _STILL_FALLING  # Below 0, it falls by learning noise.
    if len(losses) < _FEWEST_STEPS or not last <= _HIGH_LOSS or falling:
        return [
            f"The fit did not converge: over the last quarter of its {len(losses):,} steps the "
            f"loss was {last:.2f}, where 0 is a perfect match. Refitting with more --steps is free."
        ]
    return []
