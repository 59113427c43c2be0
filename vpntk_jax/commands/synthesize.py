"""All three stages in one call."""

import dataclasses
import functools
import pathlib
from collections.abc import Sequence
from typing import Any, Unpack

from vpntk_jax.boundary.overlap import refuse_shared_pool
from vpntk_jax.commands.fit import fit
from vpntk_jax.commands.inputs import holdout_reading
from vpntk_jax.commands.release import release_into
from vpntk_jax.commands.sample import check_sampling, sample
from vpntk_jax.core.dataset import Dataset, open_dataset
from vpntk_jax.core.holdout import taught_by
from vpntk_jax.core.payment import Payment
from vpntk_jax.core.release import ReleaseConfig
from vpntk_jax.data.base import Reading
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.files import runs
from vpntk_jax.files.prompts import load_fitted
from vpntk_jax.models.generators.loading import GeneratorSpec, pool_of
from vpntk_jax.presets.quality import QUALITIES
from vpntk_jax.privacy.budget import DEFAULT_DELTA
from vpntk_jax.privacy.dossier import Dossier, dossier_from
from vpntk_jax.synthesis import gallery
from vpntk_jax.synthesis.choice import WITH_STRUCTURE, asked_for, open_generator, require_suited
from vpntk_jax.synthesis.pool.selection import Pool
from vpntk_jax.synthesis.reporting import report_on
from vpntk_jax.synthesis.settings import Tuning, fit_settings


class Options(Reading, Tuning, total=False):
    pass


def synthesize(
    data: Data,
    *,
    epsilon: float,
    out: PathLike,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    channels: int = 3,
    size: int = 32,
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
    backbone: str = "resnet18",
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
        samples is scored. The score is noised, and takes 5 % of the budget.
      holdout_labels: their label table.
    """
    reading: Any = {k: v for k, v in options.items() if k not in Tuning.__annotations__}
    tuning: Any = {k: v for k, v in options.items() if k in Tuning.__annotations__}
    config = ReleaseConfig(
        size=size, channels=channels, quality=quality, method=method, seed=seed, ntk=ntk
    )
    embedding = config.embedding
    fit_settings(embedding, QUALITIES[quality].prompting, steps, seed, ntk, tuning)
    check_sampling(count, proportions, seed)
    asked = asked_for(embedding, generator, tuning)
    gallery.require_replaceable(pathlib.Path(out), bool(asked and asked.kind == "features"))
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
    if asked:
        require_suited(asked, dataset.multi_label)
        groups = len(dataset.classes) + dataset.multi_label
        opened, _ = open_generator(asked.generator, size, channels, groups)
        if isinstance(opened, Pool):
            sources = (part.examples.source for part in (dataset, held) if part)
            refuse_shared_pool(str(pool_of(asked.generator)), opened.pixels, *sources)
        del opened
    config = dataclasses.replace(config, structure=asked and asked.kind in WITH_STRUCTURE)
    released = release_into(out, dataset, payment, config, backbone, weights, held)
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
    samples = sample(
        fitted,
        out=out,
        count=count,
        proportions=proportions,
        seed=seed,
        generator=generator,
        weights=weights,
    )
    if held is not None:
        _score(payment, samples, dataset, config, weights)
    return samples


def _score(
    payment: Payment,
    samples: pathlib.Path,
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
            report_on(folder, fitted, gallery.first_pictures(folder, fitted.classes))
