"""Features at a simplex equiangular tight frame (ETF), with the paper's perturbations."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from vpntk_jax import InputError

SHIFTS = ("random", "correlated", "offset", "adversarial")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scenario:
    """Each coordinate of a feature is moved from its class's corner by ±`beta`. By `shift`:

    random: independently for every coordinate and example (the paper's separable case).
    correlated: along one fixed pattern of signs, with one random sign for each example.
    offset: along that pattern, the same for every example.
    adversarial: not in training, and at test time in the worst way for the trained head.
    """

    classes: int
    dimension: int
    per_class: int
    shift: str = "random"
    beta: float = 0.0
    imbalance: float = 1.0  # The first half of the classes is this many times larger.

    def __post_init__(self) -> None:
        if self.shift not in SHIFTS:
            raise InputError(f"shift must be one of {', '.join(SHIFTS)}, not {self.shift!r}")
        if self.dimension < self.classes:
            raise InputError(f"{self.classes} classes need a dimension of at least {self.classes}")


def simplex_etf(classes: int, dimension: int) -> Float[np.ndarray, "class feature"]:
    """Unit vectors at equal, widest angles, in the first `classes` coordinates."""
    corners = (np.eye(classes) - 1 / classes) * (classes / (classes - 1)) ** 0.5
    return np.pad(corners, [(0, 0), (0, dimension - classes)])


def training_set(
    scenario: Scenario, random: np.random.Generator
) -> tuple[Float[np.ndarray, "example feature"], Int[np.ndarray, "example"]]:
    larger = np.arange(scenario.classes) < scenario.classes // 2
    sizes = np.rint(scenario.per_class * np.where(larger, scenario.imbalance, 1)).astype(int)
    labels = np.repeat(np.arange(scenario.classes), sizes)
    return features_of(scenario, labels, random), labels


def features_of(
    scenario: Scenario, labels: Int[np.ndarray, "example"], random: np.random.Generator
) -> Float[np.ndarray, "example feature"]:
    corners = simplex_etf(scenario.classes, scenario.dimension).astype(np.float32)[labels]
    if scenario.shift == "adversarial" or scenario.beta == 0:
        return corners

    def signs(*shape: int) -> np.ndarray:
        return 2 * random.integers(2, size=shape, dtype=np.int8) - np.float32(1)

    # The fixed pattern is all ones, which is orthogonal to the frame.
    if scenario.shift == "offset":
        return corners + scenario.beta
    width = scenario.dimension if scenario.shift == "random" else 1
    return corners + scenario.beta * signs(len(labels), width)


def head_error(
    scenario: Scenario,
    weights: Float[np.ndarray, "class feature"],
    features: Float[np.ndarray, "example feature"],
    labels: Int[np.ndarray, "example"],
) -> float:
    """The error of a linear head on test features, under attack if the scenario says so."""
    logits = features @ weights.T
    if scenario.shift == "adversarial":  # The most that ±β can add to each rival's lead.
        logits += scenario.beta * np.abs(weights[:, None] - weights).sum(axis=-1)[labels]
    return float(np.mean(logits.argmax(axis=1) != labels))
