"""Before a spend: all that fitting and sampling could refuse."""

import dataclasses

from vpntk_jax.boundary.overlap import refuse_shared_pool
from vpntk_jax.core.dataset import Dataset
from vpntk_jax.core.release import ReleaseConfig
from vpntk_jax.models.generators.loading import GeneratorSpec, pool_of
from vpntk_jax.presets.quality import QUALITIES
from vpntk_jax.synthesis import choice
from vpntk_jax.synthesis.pool.reading import Pool
from vpntk_jax.synthesis.settings import FitConfig, fit_settings


def check_fit(release: ReleaseConfig, generator: GeneratorSpec | None, config: FitConfig) -> None:
    """What needs no data, and so need not wait until that is read."""
    fit_settings(release.embedding, QUALITIES[release.quality].prompting, config)
    choice.asked_for(release.embedding, generator, config)


def ready_for_fit(
    release: ReleaseConfig,
    generator: GeneratorSpec | None,
    config: FitConfig,
    data: Dataset,
    holdout: Dataset | None,
) -> ReleaseConfig:
    """Checks the rest, and returns `release` with all that this fit will need of it."""
    if (asked := choice.asked_for(release.embedding, generator, config)) is None:
        return release
    choice.require_suited(asked, data.multi_label)
    groups, shape = len(data.classes) + data.multi_label, release.embedding
    opened, _ = choice.open_generator(asked.source, shape.size, shape.channels, groups)
    if opened is not None:  # It has been checked at this size alone.
        release = release.settled(shape.size, shape.channels)
    if isinstance(opened, Pool):
        sources = (part.examples.source for part in (data, holdout) if part)
        refuse_shared_pool(str(pool_of(generator)), opened.pixels, *sources)
    if asked.kind == "painter":  # It takes a layout, if the survey finds one.
        return dataclasses.replace(release, codes=True)
    return dataclasses.replace(release, structure=asked.kind == "structure", codes=False)
