"""Checks a privacy.json against its own mechanisms, and against the folder that it speaks for."""

import json
import pathlib
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

from vpntk_jax.auditing import second_opinion
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError, listed
from vpntk_jax.files import inventory, runs
from vpntk_jax.files.holdout import HOLDOUT_FILE
from vpntk_jax.privacy.report import PrivacyReport, Purpose, same_claim

_CLAIM = ("epsilon", "delta", "rho", "unit", "neighbours", "private")


def checked_claim(run: pathlib.Path, *, whole_folder: bool = True) -> dict[str, Any]:
    """The claim, its `recomputed_epsilon`, the files it was `compared_with`, and any `fault`.

    A privacy.json that is named itself, and lies beside nothing of a run, speaks for no folder.
    """
    path = runs.find(run.parent if run.suffix == runs.STORED else run, runs.PRIVACY_FILE)
    if not (run.exists() and path.is_file()):
        raise InputError(f"no such file: {path if run.exists() else run}")
    if zipfile.is_zipfile(path):
        raise InputError(f"{path} is an archive; unpack it into a new folder, and name that")
    try:
        report = json.loads(path.read_bytes())
        claim = {key: report[key] for key in _CLAIM}
        recomputed, fault = second_opinion.review(report)
    except (KeyError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is no privacy.json: {error}") from error
    beside = [file for name in runs.STORED_FILES if (file := path.with_name(name)).exists()]
    fault = fault or next(_faults_of_copies(report, beside), None)
    is_run = run.is_dir() or bool(beside) or path.with_name(inventory.REPORT_FILE).exists()
    found = inventory.take(path.parent) if whole_folder and is_run else None
    if found is not None:
        fault = fault or next(_faults_of_folder(report, path.parent, found), None)
    return claim | {
        "recomputed_epsilon": recomputed,
        "sites": len(report.get("sites", ())),
        "assumes_disjoint": second_opinion.assumes_disjoint(report),
        "compared_with": [file.name for file in beside],
        "folder_checked": found is not None,
        "litter": [name for name in found.litter if name != inventory.LOCK_FILE] if found else [],
        "holds": fault is None,
        "fault": fault,
    }


def _faults_of_copies(report: Mapping[str, Any], files: list[pathlib.Path]) -> Iterator[str]:
    spends = set()
    for file in files:
        header, _, checksum = storage.load(file, file.stem)
        if not same_claim(report, header["privacy"]):
            yield f"it differs from the copy inside {file}"
        spends.add(header["fit"]["release"] if file.name == runs.PROMPTS_FILE else checksum)
    if len(spends) > 1:
        yield f"it is for one spend, and {listed([file.name for file in files])} come from several"


def _faults_of_folder(
    report: Mapping[str, Any], folder: pathlib.Path, found: inventory.Inventory
) -> Iterator[str]:
    if found.foreign:
        yield f"it does not cover {listed(found.foreign, 5)}: not this run's, or damaged"
        return  # The claim's own file may be among them.
    if found.drafts:
        yield f"it does not cover {listed(found.drafts, 5)}; finish the run that was stopped"
    purposes = {spend.purpose for spend in PrivacyReport.from_json(report).mechanisms}
    if HOLDOUT_FILE in found.ours and Purpose.HOLDOUT not in purposes:
        yield f"none of its mechanisms paid for {HOLDOUT_FILE}"
    if (page := inventory.REPORT_FILE) in found.ours:
        stated = f"epsilon = {report['epsilon']:.4g}, delta = {report['delta']:g} ".encode()
        if stated not in (folder / page).read_bytes():
            yield f"{page} states another guarantee"
        for name in _changed(folder, found, inventory.read_signed(folder / page)):
            yield f"{page} is for another {name}; repeat the command that wrote the folder"
    if inventory.CHECKSUMS_FILE in found.ours:
        packed = inventory.read_checksums(folder / inventory.CHECKSUMS_FILE)
        for name in _changed(folder, found, packed):
            yield f"{name} has changed since it was packed"


def _changed(
    folder: pathlib.Path, found: inventory.Inventory, checksums: Mapping[str, str]
) -> Iterator[str]:
    """A file that is missing is no fault: any part of a run has the run's guarantee."""
    for name in filter(checksums.__contains__, found.ours):
        if inventory.checksum(folder / name) != checksums[name]:
            yield name
