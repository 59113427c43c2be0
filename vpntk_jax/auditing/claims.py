"""Checks a privacy.json against its own mechanisms, and against the files that it speaks for."""

import json
import pathlib
from collections.abc import Mapping
from typing import Any

from vpntk_jax.auditing.second_opinion import recomputed_epsilon
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError
from vpntk_jax.files import runs
from vpntk_jax.privacy.report import same_claim

_CLAIM = ("epsilon", "delta", "rho", "unit", "neighbours", "private")


def checked_claim(run: pathlib.Path) -> dict[str, Any]:
    """The claim, its `recomputed_epsilon`, the files it was `compared_with`, and any `fault`."""
    path = runs.find(run.parent if run.suffix == runs.STORED else run, runs.PRIVACY_FILE)
    if not (run.exists() and path.is_file()):
        raise InputError(f"no such file: {path if run.exists() else run}")
    try:
        report = json.loads(path.read_bytes())
        claim = {key: report[key] for key in _CLAIM}
        recomputed = recomputed_epsilon(report["mechanisms"], claim["delta"])
        fault = _own_fault(report, recomputed)
    except (KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"{path} is damaged, or is no privacy.json: {error}") from error
    beside = [file for name in runs.STORED_FILES if (file := path.with_name(name)).exists()]
    for file in beside:
        if not same_claim(report, storage.load(file, file.stem).header["privacy"]):
            fault = fault or f"it differs from the copy inside {file}"
    return claim | {
        "recomputed_epsilon": recomputed,
        "compared_with": [file.name for file in beside],
        "holds": fault is None,
        "fault": fault,
    }


def _own_fault(report: Mapping[str, Any], recomputed: float) -> str | None:
    if report["private"] is not True:
        return "it was made with seeded noise"
    if not recomputed <= report["epsilon"]:
        return f"epsilon = {report['epsilon']:.7g} is claimed, and {recomputed:.7g} recomputed"
    mechanisms = report["mechanisms"]
    rho = sum(m["count"] * (m["sensitivity"] / m["noise_stddev"]) ** 2 / 2 for m in mechanisms)
    if not rho <= report["rho"] * (1 + 1e-9):
        return f"rho = {report['rho']:.7g} is claimed, and {rho:.7g} recomputed"
    return None
