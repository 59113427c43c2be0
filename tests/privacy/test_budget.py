import math

import numpy as np
import pytest
from scipy.special import log_ndtr

from vpntk_jax.errors import InputError
from vpntk_jax.privacy.budget import make_budget

# The exact noise for sensitivity 1 at delta = 1e-5, from a 50-digit bisection.
SIGMAS = {
    0.1: 30.749566,
    0.2: 16.304133,
    0.5: 7.031827,
    1: 3.730632,
    2: 1.993812,
    4: 1.081162,
    8: 0.600229,
    10: 0.499889,
}


def exact_delta(epsilon, rho):
    """Balle and Wang's closed form (arXiv 1805.06530), without dp-accounting."""
    mu = math.sqrt(2 * rho)
    first, second = log_ndtr(mu / 2 - epsilon / mu), epsilon + log_ndtr(-mu / 2 - epsilon / mu)
    return math.exp(first) * -math.expm1(second - first)


@pytest.mark.parametrize(("epsilon", "sigma"), SIGMAS.items())
def test_sigma_matches_the_table(epsilon, sigma):
    assert (2 * make_budget(epsilon=epsilon).rho) ** -0.5 == pytest.approx(sigma, rel=1e-6)


@pytest.mark.parametrize("delta", [1e-30, 1e-12, 1e-5, 0.1, 0.99])
def test_the_claim_holds_and_is_tight_over_the_allowed_range(delta):
    for epsilon in np.geomspace(1e-3, 1e3, 13):
        assert (
            0.999 * delta
            < exact_delta(epsilon, make_budget(epsilon=epsilon, delta=delta).rho)
            <= delta
        )
    for rho in np.geomspace(1e-9, 1e3, 13):
        assert exact_delta(make_budget(rho=rho, delta=delta).epsilon, rho) <= delta


@pytest.mark.parametrize(
    "arguments",
    [{"epsilon": bad} for bad in (0, -1, math.nan, math.inf, 1e9, "1")]
    + [{"rho": bad} for bad in (0, math.nan, math.inf)]
    + [{"epsilon": 1, "delta": bad} for bad in (0, 1, -0.1, math.nan)]
    + [{}, {"epsilon": 1, "rho": 1}],
)
def test_nonsense_is_refused(arguments):
    with pytest.raises(InputError):
        make_budget(**arguments)
