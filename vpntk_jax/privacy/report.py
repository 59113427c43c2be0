"""privacy.json: the guarantee, and all that is needed to recompute it."""

from typing import Any, Literal

from vpntk_jax.privacy.accountant import Accountant
from vpntk_jax.privacy.budget import NEIGHBOURS

PrivacyReport = dict[str, Any]

SMALLEST_CLASS = 5.0  # In standard deviations of the noise.


def privacy_report(
    accountant: Accountant, class_names_source: Literal["given", "data"]
) -> PrivacyReport:
    budget = accountant.budget
    return {
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "rho": budget.rho,
        "neighbours": budget.neighbours,
        "unit": budget.unit,
        "private": accountant.private,
        "class_names_source": class_names_source,
        "mechanisms": [vars(spend).copy() for spend in accountant.spends],
    }


def describe(report: PrivacyReport) -> str:
    if not report["private"]:
        return "NOT PRIVATE: made with seeded noise"
    condition = ", given the class names" if report["class_names_source"] == "data" else ""
    return (
        f"epsilon = {report['epsilon']:.4g}, delta = {report['delta']:g} "
        f"(rho = {report['rho']:.4g}) for {change_of(report)}{condition}"
    )


def change_of(report: PrivacyReport) -> str:
    """The change to the data that the guarantee hides."""
    verb = "replacing" if report["neighbours"] == "replace_one" else "adding or removing"
    return f"{verb} one {report['unit']}"


def smallest_useful_class(report: PrivacyReport) -> float:
    """The size below which a class's share of the main mechanism is mostly noise."""
    clips = NEIGHBOURS[report["neighbours"]]
    return SMALLEST_CLASS * max(
        clips * entry["noise_stddev"] / entry["sensitivity"] / entry["count"] ** 0.5
        for entry in report["mechanisms"]
        if entry["name"].partition("/")[0] in ("sums", "gradients")
    )
