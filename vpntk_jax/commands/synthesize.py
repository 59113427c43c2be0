"""All three stages in one call."""

import functools
import os
import pathlib
from collections.abc import Sequence
from typing import Any, Unpack

from vpntk_jax.commands.fit import Tuning, fit
from vpntk_jax.commands.fit_report import report_on
from vpntk_jax.commands.inputs import holdout_reading
from vpntk_jax.commands.release import release_into
from vpntk_jax.commands.sample import sample_and_judge
from vpntk_jax.core.dataset import Data, Dataset, Reading, open_dataset
from vpntk_jax.core.holdout import taught_by
from vpntk_jax.core.payment import Payment
from vpntk_jax.core.readiness import check_fit, ready_for_fit
from vpntk_jax.core.release import ReleaseConfig
from vpntk_jax.core.sampling import GeneratorSpec, check_sampling
from vpntk_jax.core.synthesis import FitConfig
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import gallery, runs
from vpntk_jax.files.prompts import load_fitted
from vpntk_jax.privacy.budget import DEFAULT_DELTA
from vpntk_jax.privacy.dossier import Dossier, dossier_from
from vpntk_jax.reports.verdict import Verdict


class Options(Reading, Tuning, total=False):
    pass


def synthesize(
    data: Data,
    *,
    epsilon: float,
    out: PathLike,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    channels: int | None = None,
    size: int | None = None,
    quality: str = "fast",
    method: str = "default",
    neighbours: str | None = None,
    person_column: str | None = None,
    person_pattern: str | None = None,
    ledger: PathLike | None = None,
    holdout: Data | None = None,
    holdout_labels: PathLike | None = None,
    generator: GeneratorSpec | None = None,
    steps: int | None = None,
    count: int | None = None,
    proportions: str = "balanced",
    seed: int = 0,
    backbone: Any = "resnet18",
    weights: PathLike | None = None,
    ntk: str | None = None,
    title: str | None = None,
    purpose: str | None = None,
    operator: str | None = None,
    recipient: str | None = None,
    note: str | None = None,
    dossier: Dossier | PathLike | None = None,
    **options: Unpack[Options],
) -> pathlib.Path:
    """Runs `release`, `fit` and `sample` into the folder `out`, and returns what `sample` does.

    The arguments are theirs, but for two. All are checked before any budget is spent.

    Args:
      holdout: sensitive images, read as `data` is, on which a classifier that was trained on the
        samples is scored. The score is noised, and takes 5 to 25 % of the budget.
      holdout_labels: their label table.
    """
    reading: Any = {k: v for k, v in options.items() if k not in Tuning.__annotations__}
    tuning: Any = {k: v for k, v in options.items() if k in Tuning.__annotations__}
    config = ReleaseConfig(
        size=size, channels=channels, quality=quality, method=method, seed=seed, ntk=ntk
    )
    fitting = FitConfig(steps=steps, seed=seed, ntk=ntk, **tuning)
    check_fit(config, generator, fitting)
    check_sampling(count, proportions, seed)
    persons: Any = {"person_column": person_column, "person_pattern": person_pattern}
    held_reading = holdout_reading(reading, holdout, holdout_labels)
    about = dossier_from(
        dossier, title=title, purpose=purpose, operator=operator, recipient=recipient, note=note
    )
    payment = Payment(
        data, ledger, epsilon=epsilon, delta=delta, neighbours=neighbours, dossier=about
    )
    runs.claim_run(out, data, reading.get("labels"), holdout, holdout_labels)
    dataset, held = open_dataset(data, classes=classes, **persons, **reading), None
    if holdout is not None:
        held = open_dataset(holdout, held_out_from=dataset, **persons, **held_reading)
    config = ready_for_fit(config, generator, fitting, dataset, held)
    released = release_into(out, dataset, payment, config, backbone, weights, held)
    if not isinstance(backbone, str | os.PathLike):  # A module is not stored with its release.
        weights = backbone
    fitted = fit(
        released,
        out=out,
        generator=generator,
        steps=steps,
        seed=seed,
        weights=weights,
        ntk=ntk,
        **tuning,
    )
    samples, verdict = sample_and_judge(fitted, out, count, proportions, seed, generator, weights)
    if held is not None:
        _score(payment, samples, verdict, dataset, config, weights)
    return samples


def _score(
    payment: Payment,
    samples: pathlib.Path,
    verdict: Verdict | None,
    data: Dataset,
    config: ReleaseConfig,
    weights: PathLike | None,
) -> None:
    with runs.locked(samples.parent) as folder:
        fitted = load_fitted(folder / runs.PROMPTS_FILE)
        predictor = functools.partial(taught_by, samples, data, config, weights)
        try:
            payment.score_holdout(
                fitted.privacy,
                "a classifier that was trained on the run's first samples",
                predictor,
            )
        finally:  # The samples stand, whatever becomes of their scores.
            report_on(folder, fitted, verdict, gallery.first_pictures(folder, fitted.classes))
