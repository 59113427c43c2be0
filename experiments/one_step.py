"""The paper's setting, simulated: one clipped gradient step from zero, on ETF features."""

import dataclasses

import numpy as np

from experiments import simulator
from experiments.simulator import Scenario

CLIP = 0.5

_TESTS_PER_CLASS = 16
_NOISE_DRAWS = 8  # For each training set, which costs far more.
_MOST_PER_CLASS = 4096


def clipped_gradient(features: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """The sum over examples of (1/K − e_y) ⊗ x, each clipped."""
    residuals = (1 / classes - np.eye(classes, dtype=np.float32))[labels]
    norms = np.linalg.norm(residuals, axis=1) * np.linalg.norm(features, axis=1)
    return (residuals * CLIP / np.maximum(norms, CLIP)[:, None]).T @ features


def noisy_step(
    gradient: np.ndarray, noise_multiplier: float, random: np.random.Generator
) -> np.ndarray:
    """The weights after it. Simulated features need no protection, so the noise is ordinary."""
    return -gradient - CLIP * noise_multiplier * random.standard_normal(gradient.shape, np.float32)


def one_step_error(
    scenario: Scenario, noise_multiplier: float, trials: int, random: np.random.Generator
) -> float:
    """The balanced test error over `trials` training sets. No noise gives plain GD."""
    errors, tested = [], np.arange(scenario.classes).repeat(_TESTS_PER_CLASS)
    for _ in range(trials):
        gradient = clipped_gradient(*simulator.training_set(scenario, random), scenario.classes)
        test = simulator.features_of(scenario, tested, random)
        for _ in range(_NOISE_DRAWS if noise_multiplier else 1):
            weights = noisy_step(gradient, noise_multiplier, random)
            errors.append(simulator.head_error(scenario, weights, test, tested))
    return float(np.mean(errors))


def examples_needed(
    scenario: Scenario,
    noise_multiplier: float,
    error: float,
    trials: int,
    random: np.random.Generator,
) -> float:
    """The examples a class for at most `error`, to within a fifth; NaN past the search's limit."""

    def enough(per_class: int) -> bool:
        sized = dataclasses.replace(scenario, per_class=per_class)
        return one_step_error(sized, noise_multiplier, trials, random) <= error

    low, high = 0, 1
    while not enough(high):
        if high >= _MOST_PER_CLASS:
            return float("nan")
        low, high = high, 2 * high
    while high - low > max(1, high / 5):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return float(high)
