"""The error of one NoisyGD step on collapsed features. docs/collapse.md derives these.

The setting: K classes of m examples at the corners of a unit simplex ETF, zero first weights, no
bias, and a clip of at most √((K − 1)/K), so that every gradient is clipped.
"""

import numpy as np
import scipy.special


def ideal_error(classes: int, per_class: float, noise_multiplier: float) -> float:
    """Exact under perfect collapse, whatever the dimension.

    >>> round(ideal_error(10, 8, 3.730632), 4)
    0.1882
    """
    return shifted_error(classes, per_class, noise_multiplier, beta=0.0, dimension=classes)


def shifted_error(
    classes: int, per_class: float, noise_multiplier: float, *, beta: float, dimension: int
) -> float:
    """With every coordinate shifted by ±β at random; a normal approximation unless β is 0."""
    ratio, square_norm = classes / (classes - 1), 1 + beta**2 * dimension
    variance = (
        (noise_multiplier * square_norm) ** 2 / ratio  # The privacy noise.
        + per_class * beta**2 * (1 + square_norm)  # The training examples' shifts.
        + (per_class * beta) ** 2 * ratio  # The test example's shift along the frame.
    )
    return _error_at_margin(classes, per_class * ratio / variance**0.5)


def _error_at_margin(classes: int, margin: float) -> float:
    """The chance that a normal with a lead of `margin` loses to one of K − 1 standard normals."""
    points, weights = np.polynomial.hermite_e.hermegauss(200)
    wins = scipy.special.ndtr(points + margin) ** (classes - 1)
    return max(0.0, 1 - float(weights @ wins / weights.sum()))
