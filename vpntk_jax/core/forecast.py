"""A forecast of a run from its sizes alone, since a spend cannot be undone."""

import logging
from typing import Any

import numpy as np

from vpntk_jax.boundary.plan import (
    RELEASE,
    SURVEY,
    WITH_CODES,
    Line,
    are_small,
    share_for,
    share_of_tones,
)
from vpntk_jax.data.labels.classes import MAX_CLASSES
from vpntk_jax.embedding.settings import checked_values, embedding_settings
from vpntk_jax.errors import InputError, require_integer
from vpntk_jax.models.backbones.loading import blank_backbone
from vpntk_jax.presets.methods import METHODS
from vpntk_jax.presets.quality import Effort, quality_named, steps_before_noise
from vpntk_jax.privacy.budget import DEFAULT_DELTA, make_budget
from vpntk_jax.privacy.report import SMALLEST_CLASS
from vpntk_jax.structure import shapes, shares, survey, turns
from vpntk_jax.synthesis.judging import budget_noise, outlook_for
from vpntk_jax.synthesis.sampling import CANDIDATES, PROMPTED_CANDIDATES
from vpntk_jax.synthesis.settings import FitConfig
from vpntk_jax.synthesis.timing import timed

# The norm of a class's mean embedding: 0.27 on CIFAR-10 and 0.43 on Fashion-MNIST.
_USUAL_SIGNAL = 0.3
# A stage's work over that of its forward passes, and its compiling over theirs.
_RELEASING, _FITTING, _COMPILING = 1.7, 3.0, 3.0

_log = logging.getLogger(__name__)


def plan(
    *,
    classes: int,
    per_class: int,
    epsilon: float,
    delta: float = DEFAULT_DELTA,
    quality: str = "fast",
    size: int = 32,
    channels: int = 3,
    neighbours: str = "add_remove",
    steps: int | None = None,
    persons: int | None = None,
) -> dict[str, Any]:
    """Forecasts `synthesize` with its default method. Reads no data, and downloads nothing.

    Args:
      classes: how many there are; 1 for unlabelled images.
      per_class: images in each, or in the smallest that matters. Give a rough, public figure.
      epsilon: the privacy budget.
      delta: as for `release`.
      quality: as for `release`.
      size: as for `release`.
      channels: as for `release`.
      neighbours: as for `release`.
      steps: as for `fit`.
      persons: roughly how many there are in all, for a guarantee by person.

    Returns:
      `noise_stddev` of each released sum; `signal_to_noise` of a class's mean embedding, along its
      own direction; `smallest_useful_class`, in the guarantee's `unit`; `release_megabytes`; the
      fit's `steps`; rough `cpu_minutes` on this machine, by stage; the `verdict` that these
      sizes would get, with `advice`; and what would do for a good one: `enough_per_class` at this
      epsilon, or `enough_epsilon` at this size. These are for prompts. `with_structure` has the
      same keys for images that share one layout, and `with_codes` for a painter.
    """
    require_integer("classes", classes, 1, MAX_CLASSES)
    require_integer("per_class", per_class, 1, 10**9)
    if persons is not None:
        require_integer("persons", persons, 1, 10**12)
        if persons > classes * per_class:
            raise InputError(f"{persons:,} persons cannot have only {classes * per_class:,} images")
    budget = make_budget(epsilon=epsilon, delta=delta, neighbours=neighbours)
    settings, preset = (
        embedding_settings(quality, "default", size, channels, 0),
        quality_named(quality),
    )
    FitConfig(steps=steps)
    viewer = blank_backbone("resnet18", preset.backbone_input(size))
    values = checked_values(settings, viewer, classes)
    units = per_class if persons is None else persons / classes
    outlook = outlook_for(units, budget, "image" if persons is None else "person")
    _log.info("Timing the models on this machine")
    timing = timed(quality, size, channels)
    labelling = timing.labelling * (classes > 1)

    counts, noise = np.full(classes, float(units)), budget_noise(budget)

    def forecast(
        lines: dict[str, Line],
        paid: float,
        effort: Effort,
        drawing: float,
        candidates: float = CANDIDATES,
    ) -> dict[str, Any]:
        own = lines["embedding"].share + lines["labeller"].share * (classes == 1)
        seeing = timing.viewing + timing.labelling * ("codes" in lines)
        share = own * (1 - paid / (1 - RELEASE["counts"].share)) / len(METHODS["default"].views)
        noise_stddev = noise / share**0.5
        smallest = SMALLEST_CLASS * noise_stddev
        length = steps or effort.length(steps_before_noise([units], smallest))
        seconds = {
            "release": _RELEASING * classes * per_class * (timing.viewing + labelling),
            "fit": _FITTING * length * effort.images_per_step * (drawing + seeing),
            "sample": effort.samples * candidates * (drawing + labelling),
        }
        compiling = _COMPILING * timing.compiling
        return {
            "noise_stddev": noise_stddev,
            "signal_to_noise": _USUAL_SIGNAL * units / noise_stddev,
            "smallest_useful_class": round(smallest),
            "release_megabytes": 4e-6 * values * (1 + 1 / classes),  # Networks are one class more.
            "steps": length,
            "cpu_minutes": {stage: (time + compiling) / 60 for stage, time in seconds.items()},
            **outlook,
        }

    looked = share_for("turns", turns.tolerable_noise(counts) / noise)
    looked += SURVEY["recounts"].share * are_small(counts, noise)
    for look in ("side", "colour"):
        looked += share_for(look, shapes.tolerable_noise(counts.sum()) / noise)
    surveyed = shares.of_survey(survey.tolerable_noise(counts) / noise)
    surveyed = looked + surveyed * (1 + shares.COLOUR * (channels > 1))
    structured = surveyed + shares.of_structure(counts / noise).total
    toned = share_of_tones(counts, noise)
    return forecast(RELEASE, surveyed, preset.prompting, timing.generating, PROMPTED_CANDIDATES) | {
        "with_structure": forecast(RELEASE, structured, preset.refining(size), timing.refining),
        "with_codes": forecast(WITH_CODES, looked + toned, preset.painting(size), timing.refining),
    }
