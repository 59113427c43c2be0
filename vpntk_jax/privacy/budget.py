"""Exact conversion between (ε, δ) and ρ for Gaussian mechanisms.

A Gaussian with L2 sensitivity Δ and standard deviation σ costs ρ = Δ²/(2σ²). Costs add, and the
whole has the privacy curve of one Gaussian with the total ρ. This does not hold for other
zCDP mechanisms, nor with subsampling.
"""

import dataclasses
import numbers

import dp_accounting
import numpy as np

from vpntk_jax.errors import InputError, require_choice, require_positive

DEFAULT_DELTA = 1e-5
UNITS = ("image", "person")
# By how many clips a sum can differ between neighbours.
NEIGHBOURS = {"add_remove": 1, "replace_one": 2}

# dp-accounting's root finding is checked, in the tests, across these ranges.
_EPSILONS = (1e-3, 1e3)
_RHOS = (1e-9, 1e3)
_SMALLEST_DELTA = 1e-30
# Relative. Covers root finding, float rounding, and the discrete Gaussian's distance from the
# continuous one, each of which is at least ten times smaller.
_SLACK = 1e-7


@dataclasses.dataclass(frozen=True, kw_only=True)
class Budget:
    """Gaussians that cost `rho` in all are (`epsilon`, `delta`)-DP. Made by `make_budget`."""

    epsilon: float
    delta: float
    rho: float
    neighbours: str = "add_remove"
    unit: str = "image"


def make_budget(
    *,
    epsilon: float | None = None,
    rho: float | None = None,
    delta: float = DEFAULT_DELTA,
    neighbours: str = "add_remove",
    unit: str = "image",
) -> Budget:
    """The budget with the given ε or ρ.

    >>> round(make_budget(epsilon=1).rho, 6)
    0.035926
    """
    # dp-accounting answers nonsense with numbers: it reports a NaN σ as ε = 0.
    if not (isinstance(delta, numbers.Real) and _SMALLEST_DELTA <= delta < 1):
        raise InputError(f"delta must lie in (0, 1), and be {_SMALLEST_DELTA} or more, not {delta}")
    require_choice("neighbours", neighbours, NEIGHBOURS)
    require_choice("unit", unit, UNITS)
    delta = float(delta)
    if epsilon is not None and rho is None:
        epsilon = _checked("epsilon", epsilon, _EPSILONS)
        with np.errstate(divide="ignore"):  # Its search passes through log(0) at small ε.
            exact = float(dp_accounting.get_sigma_gaussian(epsilon, delta))
        rho = 0.5 / (exact * (1 + _SLACK)) ** 2
    elif rho is not None and epsilon is None:
        rho = _checked("rho", rho, _RHOS)
        epsilon = epsilon_of(rho * (1 + 2 * _SLACK), delta)
    else:
        raise InputError("give either epsilon or rho, and not both")
    return Budget(epsilon=epsilon, delta=delta, rho=rho, neighbours=neighbours, unit=unit)


def epsilon_of(rho: float, delta: float) -> float:
    require_positive("rho", rho)
    return float(dp_accounting.get_epsilon_gaussian((2 * float(rho)) ** -0.5, float(delta)))


def _checked(name: str, value: float, limits: tuple[float, float]) -> float:
    require_positive(name, value)
    if not limits[0] <= value <= limits[1]:
        raise InputError(f"{name} must lie between {limits[0]:g} and {limits[1]:g}, not {value}")
    return float(value)
