"""Recomputes ε from a privacy.json's mechanisms. It shares no code with the accounting that made
the claim, and does not use dp-accounting."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import scipy.optimize
import scipy.special

Claim = Mapping[str, Any]


def review(claim: Claim) -> tuple[float, str | None]:
    """The recomputed ε, and the first fault in the claim's arithmetic, if it has one."""
    lists = (claim["mechanisms"], _exposure(claim))
    epsilon = max(recomputed_epsilon(mechanisms, claim["delta"]) for mechanisms in lists)
    return epsilon, next(_faults(claim, epsilon, max(map(_rho, lists))), None)


def assumes_disjoint(claim: Claim) -> bool:
    return claim.get("disjoint") is True or any(map(assumes_disjoint, claim.get("sites", ())))


def _faults(claim: Claim, epsilon: float, rho: float) -> Iterator[str]:
    if claim["private"] is not True:
        yield "it was made with seeded noise"
    if not epsilon <= claim["epsilon"]:
        yield f"epsilon = {claim['epsilon']:.7g} is claimed, and {epsilon:.7g} recomputed"
    if not rho <= claim["rho"] * (1 + 1e-9):
        yield f"rho = {claim['rho']:.7g} is claimed, and {rho:.7g} recomputed"
    for number, site in enumerate(claim.get("sites", ()), 1):
        if (site["unit"], site["neighbours"]) != (claim["unit"], claim["neighbours"]):
            yield f"site {number} has another unit, or other neighbours"
        if fault := review(site)[1]:
            yield f"at site {number}, {fault}"
    if len(spends := _spend_ids(claim)) > len(set(spends)):
        yield "it lists one spend twice"


def _exposure(claim: Claim) -> list[Mapping[str, float]]:
    """The mechanisms that can see one unit: every site's, or the costliest of disjoint ones."""
    if not (sites := list(map(_exposure, claim.get("sites", ())))):
        return claim["mechanisms"]
    if claim["disjoint"] is True:
        return max(sites, key=_rho)
    return [mechanism for site in sites for mechanism in site]


def _spend_ids(claim: Claim) -> list[str | None]:
    inner = [spend for site in claim.get("sites", ()) for spend in _spend_ids(site)]
    return inner or [claim.get("spend_id")]


def _rho(mechanisms: Iterable[Mapping[str, float]]) -> float:
    return sum(m["count"] * (m["sensitivity"] / m["noise_stddev"]) ** 2 / 2 for m in mechanisms)


def recomputed_epsilon(mechanisms: Iterable[Mapping[str, float]], delta: float) -> float:
    """Gaussians compose to one whose mean shift μ is the root of the sum of their squares, and
    δ(ε) = Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ) (Dong, Roth and Su, arXiv 1905.02383).

    >>> one = {"sensitivity": 1, "noise_stddev": 3.730632, "count": 1}
    >>> round(recomputed_epsilon([one], 1e-5), 5)
    1.0
    """
    shifts = [math.sqrt(m["count"]) * m["sensitivity"] / m["noise_stddev"] for m in mechanisms]
    if not (shifts and all(0 < shift < math.inf for shift in shifts) and 0 < delta < 1):
        raise ValueError("it needs a delta, and mechanisms whose figures are all above 0")
    mu = math.hypot(*shifts)

    def excess(epsilon: float) -> float:
        lower = math.exp(epsilon + scipy.special.log_ndtr(-mu / 2 - epsilon / mu))
        return scipy.special.ndtr(mu / 2 - epsilon / mu) - lower - delta

    if excess(0) <= 0:
        return 0.0
    return scipy.optimize.brentq(excess, 0, mu * (mu / 2 + 40), xtol=1e-14, rtol=1e-13)
