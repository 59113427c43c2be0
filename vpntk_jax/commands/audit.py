"""Attacks the mechanisms, to test the claim."""

from typing import Any

from vpntk_jax.core.audit import attack_all
from vpntk_jax.privacy.budget import DEFAULT_DELTA


def audit(
    *,
    epsilon: float = 1.0,
    delta: float = DEFAULT_DELTA,
    neighbours: str = "add_remove",
    trials: int = 300_000,
    confidence: float = 0.95,
) -> dict[str, Any]:
    """Attacks the real mechanisms, with real noise, on made-up data. Spends nothing.

    A bound above `epsilon` shows a fault. One just below it shows that the attack is nearly the
    best possible, so that a small fault would have shown. It is not a proof.

    Args:
      epsilon: the claim to test.
      delta: its δ.
      neighbours: "add_remove" or "replace_one".
      trials: runs of each mechanism on each of two neighbouring data sets.
      confidence: the chance that all the bounds are true together.

    Returns:
      The arguments; `attacks`, each with its `mechanism`, `unit`, `epsilon_lower_bound` and
      `distribution_free_bound`; the largest of each, under the same names; the first's
      `assumption`; and whether the claim `passed`.
    """
    return attack_all(epsilon, delta, neighbours, trials, confidence)
