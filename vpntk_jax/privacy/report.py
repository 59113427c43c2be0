"""privacy.json: the guarantee, and all that is needed to recompute it."""

import logging
from typing import Any, Literal

from vpntk_jax.privacy.accountant import Accountant

PrivacyReport = dict[str, Any]

_log = logging.getLogger(__name__)


def privacy_report(
    accountant: Accountant, class_names_source: Literal["given", "data"]
) -> PrivacyReport:
    budget = accountant.budget
    return {
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "rho": budget.rho,
        "neighbours": "add_remove",
        "unit": "image",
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
        f"(rho = {report['rho']:.4g}) for adding or removing one {report['unit']}{condition}"
    )


def warn_if_delta_is_large(delta: float, noised_size: float) -> None:
    if noised_size * delta > 1:
        _log.warning(
            "delta = %g is above one over the noised size (%.0f), which is a weak guarantee; "
            "use a smaller --delta for data of this size",
            delta,
            noised_size,
        )
