"""Experiment 2: error against the dimension p, and the sample size that an error needs."""

import itertools
from collections.abc import Iterator

import numpy as np
from absl import flags

from experiments import reporting, simulator
from experiments.one_step import clipped_gradient, examples_needed, noisy_step, one_step_error
from experiments.simulator import Scenario
from experiments.trials import rho_of
from vpntk_jax import ideal_error

DIMENSIONS = flags.DEFINE_list("dimensions", "10,100,1000,10000", "The values of p.")
DRAWS = flags.DEFINE_integer("draws", 1000, "Noise draws for each check of the exact formula.")
TRIALS = flags.DEFINE_integer("trials", 24, "Training sets for each simulated error.")

SIGMA = (2 * rho_of(1)) ** -0.5
METHODS = {"NoisyGD": SIGMA, "GD": 0.0}

_PERTURBATIONS = {
    "perfect collapse": {},
    "random, β = 0.1": {"shift": "random", "beta": 0.1},
    "correlated, β = 0.1": {"shift": "correlated", "beta": 0.1},
    "offset, β = 0.1": {"shift": "offset", "beta": 0.1},
    "adversarial, β = 0.01": {"shift": "adversarial", "beta": 0.01},
    "10:1 imbalance": {"imbalance": 10},
    "10:1 and random, β = 0.1": {"shift": "random", "beta": 0.1, "imbalance": 10},
    "10:1 and offset, β = 0.1": {"shift": "offset", "beta": 0.1, "imbalance": 10},
}
# β = p^−exponent, on both sides of each threshold, as far as the sample sizes stay in reach.
_EXPONENTS = {
    ("random", "NoisyGD"): (0.75, 0.5, 0.375, 0.25),
    ("random", "GD"): (0.5, 0.25, 0.1875, 0.125),
    ("correlated", "NoisyGD"): (0.75, 0.5, 0.375),
    ("correlated", "GD"): (0.75, 0.5, 0.375),
    ("adversarial", "NoisyGD"): (1.0, 0.75, 0.5),
    ("offset", "NoisyGD"): (0.75, 0.5, 0.375, 0.25),
}


def formula_rows(dimensions: list[int], random: np.random.Generator) -> Iterator[reporting.Row]:
    """One step on collapsed features, against the exact formula."""
    for (classes, per_class), p in itertools.product([(2, 4), (10, 8)], dimensions):
        scenario = Scenario(classes=classes, dimension=p, per_class=per_class)
        features, labels = simulator.training_set(scenario, random)
        gradient, errors = clipped_gradient(features, labels, classes), []
        for _ in range(DRAWS.value):
            weights = noisy_step(gradient, SIGMA, random)
            errors.append(simulator.head_error(scenario, weights, features, labels))
        yield {
            "classes": classes,
            "per class": per_class,
            "p": p,
            "formula": ideal_error(classes, per_class, SIGMA),
            "measured": np.mean(errors),
            "standard error": np.std(errors) / len(errors) ** 0.5,
        }


def error_rows(dimensions: list[int], random: np.random.Generator) -> Iterator[reporting.Row]:
    for name, method, p in itertools.product(_PERTURBATIONS, METHODS, dimensions):
        scenario = Scenario(classes=2, dimension=p, per_class=10, **_PERTURBATIONS[name])  # type: ignore[arg-type]
        error = one_step_error(scenario, METHODS[method], TRIALS.value, random)
        yield {"features": name, "method": method, "p": p, "error": error}


def size_rows(dimensions: list[int], random: np.random.Generator) -> Iterator[reporting.Row]:
    for (shift, method), exponents in _EXPONENTS.items():
        for exponent, p in itertools.product(exponents, dimensions):
            scenario = Scenario(classes=2, dimension=p, per_class=1, shift=shift, beta=p**-exponent)
            needed = examples_needed(scenario, METHODS[method], 0.1, TRIALS.value, random)
            yield {
                "case": f"{method}, {shift}",
                "β": f"p^−{exponent:g}",
                "p": p,
                "examples a class for 10 % error": needed,
            }


def main() -> None:
    dimensions = list(map(int, DIMENSIONS.value))
    random = np.random.default_rng(reporting.SEED.value)
    reporting.write_table("dimension_formula", list(formula_rows(dimensions, random)))
    rows = list(error_rows(dimensions, random))
    reporting.write_table("dimension_error", rows)
    reporting.write_plot("dimension_error", rows, x="p", y="error", line="method", panel="features")
    rows = list(size_rows(dimensions, random))
    reporting.write_table("dimension_size", rows)
    needed = list(rows[0])[-1]
    reporting.write_plot("dimension_size", rows, x="p", y=needed, line="β", panel="case", log="xy")


if __name__ == "__main__":
    reporting.run(main)
