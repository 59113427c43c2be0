"""A lower bound on ε, from how well an attacker tells neighbouring data sets apart."""

import dataclasses
import functools
import itertools
from typing import Any

from vpntk_jax.auditing import bounds
from vpntk_jax.auditing.canaries import ATTACKS, neighbouring_worlds
from vpntk_jax.auditing.trials import attack
from vpntk_jax.errors import InputError, require_integer
from vpntk_jax.privacy.budget import UNITS, make_budget
from vpntk_jax.runtime.progress import progress

_ASSUMPTION = (
    "The bound assumes independent trials and a Gaussian trade-off curve: the curve's middle is "
    "measured, and its tail down to delta is inferred."
)


def attack_all(
    epsilon: float, delta: float, neighbours: str, trials: int, confidence: float
) -> dict[str, Any]:
    budget = make_budget(epsilon=epsilon, delta=delta, neighbours=neighbours)
    require_integer("trials", trials, 100, 10_000_000)
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, not {confidence}")
    cases = list(itertools.product(ATTACKS, UNITS))
    risk = (1 - confidence) / (2 * len(cases))  # Each case has two bounds.
    attacks: list[dict[str, Any]] = []
    for mechanism, unit in progress(cases, "Auditing", len(cases)):
        job, multi_label = ATTACKS[mechanism]
        worlds = neighbouring_worlds(unit, neighbours, multi_label)
        without, planted = (functools.partial(job, world) for world in worlds)
        scores = attack(dataclasses.replace(budget, unit=unit), without, planted, int(trials))
        free = bounds.epsilon_lower_bound(*scores, budget.delta, risk)
        fitted = bounds.gaussian_epsilon(bounds.shift_lower_bound(*scores, risk), budget.delta)
        found = {"epsilon_lower_bound": max(fitted, free), "distribution_free_bound": free}
        attacks.append({"mechanism": mechanism, "unit": unit} | found)
    largest = {name: max(each[name] for each in attacks) for name in found}
    return {
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "neighbours": neighbours,
        "trials": trials,
        "confidence": confidence,
        "attacks": attacks,
        **largest,
        "assumption": _ASSUMPTION,
        "passed": largest["epsilon_lower_bound"] <= budget.epsilon,
    }
