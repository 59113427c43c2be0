"""The stage that fits a synthesiser to a release."""

import dataclasses
import logging
import os
import pathlib
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict, Unpack

import jax
import numpy as np

from vpntk_jax.commands.fit_report import announce, report_on
from vpntk_jax.core.sampling import explanation, verdict_on
from vpntk_jax.core.synthesis import (
    Algorithm,
    FitConfig,
    GeneratorSpec,
    algorithm_for,
    fitted_of,
    task_for,
)
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import checkpoint, runs
from vpntk_jax.files.compiled import cached_programs
from vpntk_jax.files.prompts import Fitted, load_fitted, save_fitted
from vpntk_jax.files.release import Release
from vpntk_jax.privacy.dossier import Dossier, dossier_from
from vpntk_jax.reports import cautions
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.progress import progress

_SECONDS_BETWEEN_CHECKPOINTS = 10.0

_log = logging.getLogger(__name__)


class Tuning(TypedDict, total=False):
    """The finer choices of a fit, as `FitConfig` describes them."""

    images_per_step: int | None
    site: str | None
    mapping: str | None
    loss: str | None
    kappa: float | None
    eta: float | None
    alpha: float | None


@cached_programs()
def fit(
    release: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    generator: GeneratorSpec | None = None,
    steps: int | None = None,
    seed: int = 0,
    weights: PathLike | None = None,
    ntk: str | None = None,
    disjoint: bool = False,
    dossier: Dossier | PathLike | None = None,
    title: str | None = None,
    purpose: str | None = None,
    operator: str | None = None,
    recipient: str | None = None,
    note: str | None = None,
    **tuning: Unpack[Tuning],
) -> pathlib.Path:
    """Fits a synthesiser to a release, writes it to the folder `out`, and returns its path.

    Reads no sensitive data and spends no budget. A killed fit resumes from its checkpoint.

    Args:
      release: a release's file or folder; or several, as a list or joined by commas.
      out: a folder, which may be the release's own.
      generator: "structure" for the release's layouts and a refiner; "plain32" or "instance64" for
        a prompted generator; "pool:FOLDER" of public images; "icgan:FOLDER"; the folder of a
        pretrained generator; or a `Generator`. By default the release decides.
      steps: the length of the fit; by default that of the release's quality, or less if its
        classes are small for its noise, which a longer fit would learn.
      seed: draws the latents, the label mapping and the refiner's first weights.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      ntk: "fast", or "autodiff" for `vmap(grad)`.
      disjoint: states that no person is in two of the releases. Otherwise their budgets add up.
      dossier: a `Dossier` or its TOML file. `title`, `purpose`, `operator`, `recipient` and `note`
        override its fields, and those of a single release.
      **tuning: `images_per_step`; and `site`, `mapping`, `loss`, `kappa`, `eta` and `alpha`, which
        docs/paper.md describes.
    """
    config = FitConfig(steps=steps, seed=seed, ntk=ntk, **tuning)
    about = dossier_from(
        dossier, title=title, purpose=purpose, operator=operator, recipient=recipient, note=note
    )
    runs.claim_run(out)
    released = [Release.load(path, backbone=weights) for path in _listed(release)]
    task = task_for(released, generator, None, config)
    claim = task.releases.claim(disjoint).with_dossier(about)
    with runs.locked(out) as folder:
        runs.require_same_release(folder, task.releases.checksum, claim, keeps_samples=True)
        path = folder / runs.PROMPTS_FILE
        is_done = path.exists() and load_fitted(path).fit == task.identity
        devices.wait_for_every_host()  # Or a slow host could find the leader's new prompts above.
        if is_done:
            _log.info("Reusing %s, which has these settings", path)
        else:
            _log.info("%s", explanation(task.kind, task.reason))
        fitted = load_fitted(path) if is_done else _fitted(algorithm_for(task), folder)
        if devices.is_leader() and (not is_done or about != Dossier()):
            _publish(folder, dataclasses.replace(fitted, privacy=claim))
        devices.wait_for_every_host()
    return path


def _listed(release: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    if isinstance(release, str) and not os.path.exists(release):
        return [path.strip() for path in release.split(",") if path.strip()]
    return [release] if isinstance(release, str | os.PathLike) else release


def _publish(folder: pathlib.Path, fitted: Fitted) -> None:
    runs.write_privacy(folder, fitted.privacy)
    save_fitted(folder / runs.PROMPTS_FILE, fitted)
    checkpoint.remove_checkpoints(folder)
    report_on(folder, fitted, verdict := verdict_on(fitted))
    announce(verdict)
    for caution in cautions.about_fit(fitted.losses, fitted.privacy, fitted.counts):
        _log.warning(caution)


def _fitted(algorithm: Algorithm, folder: pathlib.Path) -> Fitted:
    """Runs the fit from the folder's checkpoint, and saves new ones on the way."""
    identity, key = algorithm.task.identity, jax.random.key(algorithm.task.settings.seed)
    _log.info("Compiling the fit; its first step takes some seconds")
    state, earlier = checkpoint.resumed(folder, identity, algorithm.init(key))
    losses: list[Any] = [earlier]

    def steps() -> Iterator[int]:
        nonlocal state
        due = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
        for state, part in algorithm.stretches(key, state):  # noqa: B020
            losses.append(part)
            if (now := time.monotonic()) >= due and devices.is_leader():
                losses[:] = [np.concatenate(losses)]
                checkpoint.save_checkpoint(folder, identity, state, losses[0])
                # One that takes over a second is saved less often.
                due = now + _SECONDS_BETWEEN_CHECKPOINTS * max(1, time.monotonic() - now)
            yield from range(len(part))

    for _ in progress(steps(), "Fitting", algorithm.steps, len(earlier)):
        pass
    return fitted_of(algorithm, state, np.concatenate(losses))
