"""Fits synthesisers to releases, and draws from them. None of it reads sensitive data."""

import dataclasses
from collections.abc import Sequence
from typing import TypeAlias

import jax
import numpy as np
import optax
from jaxtyping import Array, UInt8

from vpntk_jax.core.sampling import check_sampling, order_for, sampler_of
from vpntk_jax.errors import InputError
from vpntk_jax.files.prompts import Fitted
from vpntk_jax.files.release import Release
from vpntk_jax.models.generators import loading
from vpntk_jax.models.generators.loading import GeneratorSpec
from vpntk_jax.presets.quality import QUALITIES, steps_before_noise
from vpntk_jax.synthesis import choice
from vpntk_jax.synthesis.algorithm import Algorithm
from vpntk_jax.synthesis.protocol import FitState, Task
from vpntk_jax.synthesis.releases import together
from vpntk_jax.synthesis.settings import FitConfig, fit_settings

Optimiser: TypeAlias = optax.GradientTransformation

_USUAL = FitConfig()


def prompt_fit(
    release: Release | Sequence[Release],
    generator: GeneratorSpec | None = None,
    optimiser: Optimiser | None = None,
    config: FitConfig = _USUAL,
) -> Algorithm:
    """VP-NTK: prompts for a frozen generator, fitted to the released embedding.

    Args:
      release: one, or a list of several hospitals', each weighted by its noised size and noise.
      generator: "plain32", "instance64", "icgan:FOLDER", a folder, or a `Generator`. By default,
        the built-in one for the release's size.
      optimiser: any of optax. By default Adam and SOAP, on a schedule of `algorithm.steps`.
      config: the other choices. A release of the paper's method has `site="feature"` by default.
    """
    releases = together(release)
    generator = choice.usual_generator(releases.settings) if generator is None else generator
    asked = choice.asked_for(releases.settings, generator, config)
    if asked and asked.kind not in ("prompts", "features"):
        raise InputError(f"prompts need a generator, and this is a {asked.kind}; use auto_fit")
    return auto_fit(release, generator, optimiser, config)


def feature_fit(
    release: Release | Sequence[Release],
    generator: GeneratorSpec | None = None,
    optimiser: Optimiser | None = None,
    config: FitConfig = _USUAL,
) -> Algorithm:
    """The paper's prompts: one for each class, added to the features of a generator's images.
    They change no pixel, so `draw` gives features. The arguments are those of `prompt_fit`."""
    return prompt_fit(release, generator, optimiser, dataclasses.replace(config, site="feature"))


def refiner_fit(
    release: Release | Sequence[Release],
    optimiser: Optimiser | None = None,
    config: FitConfig = _USUAL,
) -> Algorithm:
    """A small network that adds detail to layouts from the release's structure, with no pretrained
    generator. The arguments are those of `prompt_fit`."""
    return auto_fit(release, "structure", optimiser, config)


def painter_fit(
    release: Release | Sequence[Release],
    optimiser: Optimiser | None = None,
    config: FitConfig = _USUAL,
) -> Algorithm:
    """A small network that paints images from the release's codes, over its layouts if it has
    them, with no pretrained generator. The arguments are those of `prompt_fit`."""
    return auto_fit(release, "painter", optimiser, config)


def pool_fit(
    release: Release | Sequence[Release],
    pool: UInt8[np.ndarray, "image height width *channel"],
    optimiser: Optimiser | None = None,
    config: FitConfig = _USUAL,
) -> Algorithm:
    """Labels and weights for a `pool` of public images. `draw` gives those very images, so the pool
    must hold nothing sensitive. The other arguments are those of `prompt_fit`."""
    return algorithm_for(task_for(release, np.asarray(pool), optimiser, config))


def auto_fit(
    release: Release | Sequence[Release],
    generator: GeneratorSpec | None = None,
    optimiser: Optimiser | None = None,
    config: FitConfig = _USUAL,
) -> Algorithm:
    """The synthesiser that `vpntk fit` would take, with `generator` as its flag. Without one, the
    release's noised survey decides. The other arguments are those of `prompt_fit`."""
    return algorithm_for(task_for(release, generator, optimiser, config))


def draw(
    algorithm: Algorithm,
    state: FitState,
    key: Array,
    count: int | None = None,
    *,
    proportions: str = "balanced",
    soft: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws `count` labelled samples, on the host. It spends no budget, however many they are.

    Args:
      algorithm: the fit.
      state: from its `init` or `step`.
      key: the same key gives the same samples.
      count: by default that of the release's quality and size.
      proportions: "balanced", or "noised" to follow the noised class sizes.
      soft: gives each class's probability in place of a label.

    Returns:
      Images as bytes of shape (count, size, size, channels), or from feature prompts, features.
      And labels: indices into `algorithm.classes`, or with several labels an image, a row of bools.
    """
    seed, task = int(jax.random.bits(key, dtype=np.uint32)), algorithm.task
    check_sampling(count, proportions, seed)
    fitted, weights = fitted_of(algorithm, state, np.zeros(0)), task.releases.weights
    order = order_for(fitted, task.source, count, proportions, seed, weights)
    labels, images, chances, findings = zip(*sampler_of(fitted).sample(order), strict=True)
    labels = chances if soft else findings if fitted.multi_label else labels
    mixed = np.random.default_rng(seed).permutation(len(images))
    return np.stack(images)[mixed], np.array(labels)[mixed]


def task_for(
    release: Release | Sequence[Release],
    source: choice.Source | None,
    optimiser: Optimiser | None,
    config: FitConfig,
) -> Task:
    """Makes every choice, and loads no backbone."""
    if not isinstance(optimiser, Optimiser | None):
        raise InputError("optimiser must be one of optax, such as optax.adam(1e-2)")
    releases = together(release)
    embedding, chosen = releases.settings, choice.choose(releases, source, config)
    choice.require_suited(chosen, releases.multi_label)
    effort = choice.SYNTHESISERS[chosen.kind].effort(QUALITIES[embedding.quality], embedding.size)
    settings = fit_settings(embedding, effort, config, steps_before_noise(releases.strengths, 1))
    if optimiser is not None:  # It may have momentum, and two lags together would oscillate.
        settings = dataclasses.replace(settings, memory=0.0)
    shape = embedding.size, embedding.channels, len(releases.counts)
    opened, digest = choice.open_generator(chosen.source, *shape)
    return Task(
        releases=releases,
        kind=chosen.kind,
        reason=chosen.reason,
        settings=settings,
        optimiser=optimiser,
        source=opened,
        source_name=None if chosen.source is None else loading.name_of(chosen.source),
        source_digest=digest,
    )


def algorithm_for(task: Task) -> Algorithm:
    return Algorithm(task, choice.SYNTHESISERS[task.kind].kernel(task))


def fitted_of(algorithm: Algorithm, state: FitState, losses: np.ndarray) -> Fitted:
    """All that sampling needs, in the form that is stored."""
    task, releases = algorithm.task, algorithm.task.releases
    if not all(np.isfinite(part).all() for part in (losses, *jax.tree.leaves(state.parameters))):
        raise InputError("the fit diverged; lower its learning rate (--eta) or --kappa")
    synthesiser, first = (
        choice.SYNTHESISERS[task.kind].of(algorithm.kernel, state),
        releases.parts[0],
    )
    return Fitted(
        synthesiser=task.kind,
        arrays=synthesiser.store(),
        reason=task.reason,
        generator=task.source_name,
        classes=releases.classes,
        multi_label=releases.multi_label,
        preparation=first.preparation,
        size=first.settings.size,
        channels=first.settings.channels,
        quality=first.settings.quality,
        privacy=releases.claim(disjoint=False),
        fit=task.identity,
        # These two losses cannot come near 0, so the report would misread them.
        losses=losses[:0] if task.kind in ("pool", "painter") else losses,
        counts=releases.counts,
        sizes_over_noise=releases.sizes_over_noise,
        backbone=first.backbone,
        labeller=releases.labeller,
        tones=releases.tones,
    )
