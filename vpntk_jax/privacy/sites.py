"""The claim of a result that is made from several sites' or quarters' noised results.

Combining reads no data, so what one unit is exposed to is the mechanisms of the sites that hold
it. If it can be in all, their ρ add. If it is in one at most, the largest ρ bounds it.
"""

import dataclasses
import datetime
import hashlib
import math
from collections.abc import Sequence

import numpy as np

from vpntk_jax.errors import InputError
from vpntk_jax.privacy.budget import epsilon_of, make_budget
from vpntk_jax.privacy.dossier import Dossier
from vpntk_jax.privacy.report import Occasion, PrivacyReport


def combined_claim(
    parts: Sequence[tuple[PrivacyReport, np.ndarray]],
    *,
    disjoint: bool = False,
    dossier: Dossier | None = None,
) -> PrivacyReport:
    """The guarantee of anything that is computed from all `parts`.

    Args:
      parts: each result's report, and an array of its noised values that no later stage changes.
        Runs with the same settings have the same claim, so it is these that tell two spends apart.
        A part may itself be combined, and then keeps its own rule inside.
      disjoint: the user's statement that no person is in two of `parts`.
      dossier: of the combined result.
    """
    if not parts:
        raise InputError("give at least one result to combine")
    if not isinstance(disjoint, bool):  # Or the text "false" would claim the stronger guarantee.
        raise InputError(f"disjoint must be True or False, not {disjoint!r}")
    if len(parts) == 1:
        return parts[0][0].with_dossier(dossier or Dossier())
    given = [_identified(*part) for part in parts]
    _require_same_terms(given)
    _require_distinct(given)
    exposed = [max(given, key=lambda site: site.rho)] if disjoint else given
    # A Gaussian's ρ gives its ε at every δ, so the strictest δ can serve for all.
    rho, delta = math.fsum(site.rho for site in exposed), min(site.delta for site in given)
    is_a_sites_own = disjoint and exposed[0].delta == delta
    sizes = [site.size for site in given if site.size is not None]
    from_data = any(site.class_names_source == "data" for site in given)
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    return PrivacyReport(
        epsilon=exposed[0].epsilon if is_a_sites_own else make_budget(rho=rho, delta=delta).epsilon,
        delta=delta,
        rho=rho,
        neighbours=given[0].neighbours,
        unit=given[0].unit,
        private=all(site.private for site in given),
        class_names_source="data" if from_data else "given",
        mechanisms=tuple(spend for site in exposed for spend in site.mechanisms),
        size=sum(sizes) if len(sizes) == len(given) else None,
        occasion=Occasion(day=today, dossier=dossier or Dossier()),
        sites=tuple(one for site in given for one in _under(site, disjoint)),
        disjoint=disjoint,
    )


def epsilon_if_shared(report: PrivacyReport) -> float:
    """For a unit that is at every site, whatever was stated."""
    return epsilon_of(math.fsum(site.rho for site in report.single_spends), report.delta)


def _identified(report: PrivacyReport, noised: np.ndarray) -> PrivacyReport:
    if report.sites:
        return report
    digest = hashlib.sha256(np.asarray(noised, "<f4").tobytes()).hexdigest()
    return dataclasses.replace(report, spend_id=digest[:16])


def _under(site: PrivacyReport, disjoint: bool) -> tuple[PrivacyReport, ...]:
    """A later quarter is one more site, if the earlier ones were combined by the same rule."""
    return site.sites if site.disjoint == disjoint else (site,)


def _require_same_terms(sites: Sequence[PrivacyReport]) -> None:
    """No guarantee for one unit or relation implies the same ρ for the other."""
    for number, site in enumerate(sites, 1):
        if site.change != sites[0].change:
            raise InputError(
                f"input 1 hides {sites[0].change}, and input {number} {site.change}, so no one "
                "guarantee covers both; combine only runs with the same unit and --neighbours"
            )


def _require_distinct(sites: Sequence[PrivacyReport]) -> None:
    first: dict[str | None, int] = {}
    for number, site in enumerate(sites, 1):
        for spend in site.single_spends:
            if first.setdefault(spend.spend_id, number) != number:
                raise InputError(
                    f"inputs {first[spend.spend_id]} and {number} hold the same spend, which "
                    "would count twice; give each site once"
                )
