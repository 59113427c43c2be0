"""The settings of a fit: the flags that were given, and the method's or quality's for the rest."""

import dataclasses
import math
from typing import Any, TypedDict

import numpy as np

from vpntk_jax.embedding.ntk import NTK_METHODS
from vpntk_jax.embedding.settings import EmbeddingSettings
from vpntk_jax.errors import (
    InputError,
    require_choice,
    require_integer,
    require_positive,
    require_seed,
)
from vpntk_jax.presets.methods import METHODS, POOLED_VIEW
from vpntk_jax.presets.quality import QUALITIES, Effort
from vpntk_jax.synthesis.loss import LOSSES

SITES = ("layers", "latent", "pixel", "feature")
MAPPINGS = ("learned", "random")

_MAX_STEPS = 1_000_000


class Tuning(TypedDict, total=False):
    """The finer choices of a fit. Each defaults to that of the release's method or quality.

    images_per_step: fewer need less memory, and make the fit noisier.
    site: which prompts are trained: "layers", "latent", "pixel" or "feature". Feature prompts
      change no pixel, so sampling then writes features.
    mapping: where classes start in the generator: "learned" or "random".
    loss: "mmd", "cosine" or "mixed".
    kappa: the scale κ at which prompts are applied.
    eta: the step size η of the per-class prompts. That of the shared ones follows in proportion.
    alpha: the weight α of the prompts' square norm.
    """

    images_per_step: int | None
    site: str | None
    mapping: str | None
    loss: str | None
    kappa: float | None
    eta: float | None
    alpha: float | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSettings:
    steps: int
    classes_per_step: int
    images_per_step: int
    latent_step_size: float
    shared_step_size: float
    site: str = "layers"
    mapping: str = "learned"
    loss: str = "mmd"
    kappa: float = 1.0  # A prompt p has the effect κ p.
    alpha: float = 0.0  # The weight of ‖p‖².
    memory: float = 0.0  # What an image of the last step is worth, against one of this step.
    ntk: str = "fast"
    seed: int = 0


def fit_settings(
    embedding: EmbeddingSettings,
    effort: Effort,
    steps: int | None,
    seed: int,
    ntk: str | None,
    tuning: Tuning,
    allowed_by_noise: int = _MAX_STEPS,
) -> FitSettings:
    method = METHODS[embedding.method]
    if unknown := tuning.keys() - Tuning.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
    given: dict[str, Any] = {
        k: v for k, v in {**tuning, "ntk": ntk, "steps": steps}.items() if v is not None
    }
    images = given.pop("images_per_step", effort.images_per_step)
    require_integer("images_per_step", images, 2, 65_536)
    chosen = dataclasses.replace(method, **given)
    steps = effort.length(allowed_by_noise) if chosen.steps is None else chosen.steps
    require_integer("steps", steps, 1, _MAX_STEPS)
    require_seed(seed)
    choices = {"ntk": NTK_METHODS, "site": SITES, "mapping": MAPPINGS, "loss": LOSSES}
    for name, allowed in choices.items():
        require_choice(name, getattr(chosen, name), allowed)
    if chosen.site == "feature" and POOLED_VIEW not in method.views:
        raise InputError(f"a {embedding.method} release has no features for site=feature")
    haste = float(np.clip((effort.unhurried_steps / steps) ** 0.5, 1, 2))
    eta = haste * effort.latent_step_size if chosen.eta is None else chosen.eta
    require_positive("eta", eta)
    require_positive("kappa", chosen.kappa)
    if not 0 <= chosen.alpha < math.inf:
        raise InputError(f"alpha must be a finite number of 0 or more, not {chosen.alpha}")
    most_classes = QUALITIES[embedding.quality].classes_per_step
    return FitSettings(
        steps=int(steps),
        classes_per_step=min(most_classes, int(images) // 2),  # The MMD needs pairs.
        images_per_step=int(images),
        latent_step_size=float(eta),
        shared_step_size=float(eta) * effort.shared_step_size / effort.latent_step_size,
        site=chosen.site,
        mapping=chosen.mapping,
        loss=chosen.loss,
        kappa=float(chosen.kappa),
        alpha=float(chosen.alpha),
        memory=method.memory,
        ntk=chosen.ntk,
        seed=int(seed),
    )
