"""All three stages in one call."""

import logging
import pathlib
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from vpntk_jax.boundary.examples import private_data
from vpntk_jax.boundary.holdout import Holdout
from vpntk_jax.boundary.overlap import refuse_shared_pool
from vpntk_jax.commands.fit import fit
from vpntk_jax.commands.inputs import holdout_reading
from vpntk_jax.commands.release import budget_for, spend_on_release
from vpntk_jax.commands.sample import check_sampling, sample
from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.data.sources.opening import Data, open_images
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.embedding.settings import EmbeddingSettings, embedding_settings
from vpntk_jax.errors import InputError
from vpntk_jax.evaluation.synthetic import open_synthetic, probe_scorer
from vpntk_jax.evaluation.training import scoring_settings, train_scorer
from vpntk_jax.files import runs
from vpntk_jax.files.prompts import load_fitted
from vpntk_jax.models.generators.loading import GeneratorSpec, pool_of
from vpntk_jax.presets.quality import QUALITIES
from vpntk_jax.privacy.budget import DEFAULT_DELTA
from vpntk_jax.synthesis import gallery
from vpntk_jax.synthesis.choice import WITH_STRUCTURE, asked_for, open_generator, require_suited
from vpntk_jax.synthesis.pool.selection import Pool
from vpntk_jax.synthesis.reporting import report_on
from vpntk_jax.synthesis.settings import Tuning, fit_settings

_PASSES = 30  # Over a small synthetic set, which the usual number of steps would only repeat.

_log = logging.getLogger(__name__)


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
    note: str | None = None,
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
    embedding = embedding_settings(quality, method, size, channels, seed)
    fit_settings(embedding, QUALITIES[quality].prompting, steps, seed, ntk, tuning)
    check_sampling(count, proportions, seed)
    asked = asked_for(embedding, generator, tuning)
    gallery.require_replaceable(pathlib.Path(out), bool(asked and asked.kind == "features"))
    persons, own_reading = (
        (person_column, person_pattern),
        holdout_reading(reading, holdout, holdout_labels),
    )
    source = open_images(data, person_column, **reading)
    private = private_data(source, classes, *persons, unlabelled=True)
    runs.keep_apart(data, out)
    budget = budget_for(private, embedding, epsilon, delta, neighbours)
    sources, held = [source], None
    if holdout is not None:
        runs.keep_apart(holdout, out)
        sources.append(open_images(holdout, person_column, "test", **own_reading))
        held = Holdout(private_data(sources[-1], private.classes, *persons))
    if asked:
        require_suited(asked, private.classes.multi_label)
        groups = len(private.classes.names) + private.classes.multi_label
        opened, _ = open_generator(asked.generator, size, channels, groups)
        if isinstance(opened, Pool):
            refuse_shared_pool(str(pool_of(asked.generator)), opened.pixels, *sources)
        del opened

    structure = asked and asked.kind in WITH_STRUCTURE
    released = spend_on_release(
        private, budget, embedding, out, ledger, backbone, weights, ntk, held, note, structure
    )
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
        _score(held, samples, private.classes, embedding, weights)
    return samples


def _score(
    held: Holdout[ImageSource],
    samples: pathlib.Path,
    classes: Classes,
    embedding: EmbeddingSettings,
    weights: PathLike | None,
) -> None:
    def score(source: ImageSource) -> np.ndarray:
        synthetic, origin = open_synthetic(samples)
        if isinstance(synthetic, FeatureTable):
            return probe_scorer(synthetic, origin, classes, weights)(source)
        usual = scoring_settings("small", embedding.quality, None)
        steps = min(usual.steps, _PASSES * -(-len(synthetic.names) // usual.batch_size))
        settings = scoring_settings("small", embedding.quality, steps)
        return train_scorer(synthetic, classes, settings, 32, embedding.seed)(source)

    with runs.locked(samples.parent) as folder:
        try:
            held.score(folder, "a classifier that was trained on the run's first samples", score)
        except InputError:  # The samples stand, and the report says that the scores are lost.
            _log.warning("The held-out images could not be scored on this hardware")
        fitted = load_fitted(folder / runs.PROMPTS_FILE)
        report_on(folder, fitted, gallery.first_pictures(folder, fitted.classes))
