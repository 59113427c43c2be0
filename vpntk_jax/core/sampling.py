"""From what a fit left to its samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vpntk_jax.classifier.labeller import scorer_of
from vpntk_jax.errors import InputError, require_choice, require_integer, require_seed
from vpntk_jax.files.prompts import Fitted
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.models.generators import loading, places
from vpntk_jax.models.generators.loading import GeneratorSpec
from vpntk_jax.presets.quality import quality_named
from vpntk_jax.reports.verdict import Verdict
from vpntk_jax.synthesis.assignment import quotas
from vpntk_jax.synthesis.choice import SAMPLERS, WITHOUT_GENERATOR, open_generator
from vpntk_jax.synthesis.judging import evidence_of, verdict_on
from vpntk_jax.synthesis.judging import first_kept as first_kept
from vpntk_jax.synthesis.protocol import Order, Sampler

_MAX_COUNT = 1_000_000


def check_sampling(count: int | None, proportions: str, seed: int) -> None:
    if count is not None:
        require_integer("count", count, 1, _MAX_COUNT)
    require_choice("proportions", proportions, ("balanced", "noised"))
    require_seed(seed)


def sampler_of(fitted: Fitted) -> Sampler:
    return SAMPLERS[fitted.synthesiser].load(fitted.arrays)


def explanation(kind: str, reason: str | None) -> str:
    return f"{SAMPLERS[kind].summary} {reason or ''}".strip()


def order_for(
    fitted: Fitted, source: Any, count: int | None, proportions: str, seed: int, weights: Any
) -> Order:
    """Raises if the labeller's backbone cannot be had: without it, many labels would be wrong."""
    sampler = SAMPLERS[fitted.synthesiser]
    count = count or sampler.effort(quality_named(fitted.quality), fitted.size).samples
    labeller = None if sampler.gives == "features" else fitted.labeller
    scorer = None if labeller is None else scorer_of(labeller, weights)
    return Order(fitted, source, scorer, quotas(count, _shares(fitted, proportions)), seed, weights)


def judged(order: Order, kept: Sequence[Sample]) -> Verdict | None:
    """`kept` are those of `first_kept`."""
    fitted = order.fitted
    is_images = SAMPLERS[fitted.synthesiser].gives != "features"
    return verdict_on(fitted, evidence_of(fitted, order.scorer, kept) if is_images else None)


def generator_name(fitted: Fitted) -> str | None:
    """Never a path, although files before format 4 hold one."""
    return fitted.generator and loading.name_of(fitted.generator)


def source_of(fitted: Fitted, given: GeneratorSpec | None) -> Any:
    """The fit's generator or pool, as it was then."""
    wanted = fitted.fit.get("generator", fitted.generator)  # Version 1 has only the name.
    shape, name = (fitted.size, fitted.channels, fitted.groups), generator_name(fitted)
    if given is not None and given not in (*WITHOUT_GENERATOR, "both"):
        source, digest = open_generator(given, *shape)
    elif fitted.generator in (None, *loading.BUILT_IN):
        source, digest = open_generator(fitted.generator, *shape)
    else:
        try:
            source, digest = open_generator(places.remembered(wanted) or fitted.generator, *shape)
        except InputError as error:
            raise InputError(
                f"the fit's generator ({name}) is not to be found here; pass it as `generator`"
            ) from error
    if wanted not in (digest, digest and digest.partition("-")[0]):
        raise InputError(
            f"the fit used another generator: {name or fitted.synthesiser}, as it was then"
        )
    return source


def _shares(fitted: Fitted, proportions: str) -> np.ndarray:
    if proportions == "balanced":
        return np.ones(fitted.groups)
    if fitted.counts is None:
        raise InputError("these older prompts hold no class sizes; fit them again, which is free")
    return np.maximum(fitted.counts, 1)
