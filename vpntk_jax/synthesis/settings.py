"""The settings of a fit: those that were given, and the method's or quality's for the rest."""

import dataclasses
import math

import jax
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

_CHOICES = {
    "site": ("layers", "latent", "pixel", "feature"),
    "mapping": ("learned", "random"),
    "loss": LOSSES,
    "ntk": NTK_METHODS,
}
_MAX_STEPS = 1_000_000
# A CPU's batches would leave an accelerator mostly idle, so there they grow this much, this far.
_ACCELERATOR_FACTOR, _ACCELERATOR_IMAGES = 4, 160


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitConfig:
    """The choices of a fit. None stands for the default of the release's method or quality.

    Attributes:
      steps: the planned length. By default it is shorter where classes are small for the noise,
        which a long fit would learn.
      images_per_step: fewer need less memory, and make the fit noisier.
      site: which prompts are trained: "layers", "latent", "pixel" or "feature". Feature prompts
        change no pixel, so they give features and no images.
      mapping: where classes start in the generator: "learned" or "random".
      loss: "mmd", "cosine" or "mixed".
      kappa: the scale κ at which prompts are applied.
      eta: the learning rate η of the per-class prompts, where no optimiser is given. That of the
        shared ones follows in proportion.
      alpha: the weight α of the prompts' square norm.
      ntk: "fast", or "autodiff" for `vmap(grad)`.
      seed: draws the label mapping, which is fixed before the fit.
    """

    steps: int | None = None
    images_per_step: int | None = None
    site: str | None = None
    mapping: str | None = None
    loss: str | None = None
    kappa: float | None = None
    eta: float | None = None
    alpha: float | None = None
    ntk: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.steps is not None:
            require_integer("steps", self.steps, 1, _MAX_STEPS)
        if self.images_per_step is not None:
            require_integer("images_per_step", self.images_per_step, 2, 65_536)
        for name, value in vars(self).items():
            if value is not None and name in _CHOICES:
                require_choice(name, value, _CHOICES[name])
            if value is not None and name in ("kappa", "eta"):
                require_positive(name, value)
        if self.alpha is not None and not 0 <= self.alpha < math.inf:
            raise InputError(f"alpha must be a finite number of 0 or more, not {self.alpha}")
        require_seed(self.seed)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSettings:
    """A `FitConfig` with nothing left open."""

    steps: int
    classes_per_step: int
    images_per_step: int
    latent_learning_rate: float
    shared_learning_rate: float
    site: str
    mapping: str
    loss: str
    kappa: float  # A prompt p has the effect κ p.
    alpha: float  # The weight of ‖p‖².
    memory: float  # What an image of the last step is worth, against one of this step.
    ntk: str
    seed: int


def fit_settings(
    embedding: EmbeddingSettings,
    effort: Effort,
    config: FitConfig,
    allowed: int = _MAX_STEPS,
) -> FitSettings:
    """`allowed` is the number of steps that the noise allows."""
    method = METHODS[embedding.method]
    given = {k: v for k, v in vars(config).items() if v is not None and hasattr(method, k)}
    chosen = dataclasses.replace(method, **given)
    if chosen.site == "feature" and POOLED_VIEW not in method.views:
        raise InputError(f"a {embedding.method} release has no features for site=feature")
    steps = chosen.steps or effort.length(allowed)
    images = int(config.images_per_step or _usual_images(effort))
    # A short fit has as far to go as a long one.
    boost = np.clip((effort.tuned_steps / steps) ** 0.5, 1, 2)
    eta = float(chosen.eta or boost * effort.latent_learning_rate)
    return FitSettings(
        steps=int(steps),
        # The MMD needs two images of a class.
        classes_per_step=min(QUALITIES[embedding.quality].classes_per_step, images // 2),
        images_per_step=images,
        latent_learning_rate=eta,
        shared_learning_rate=eta * effort.shared_learning_rate / effort.latent_learning_rate,
        site=chosen.site,
        mapping=chosen.mapping,
        loss=chosen.loss,
        kappa=float(chosen.kappa),
        alpha=float(chosen.alpha),
        memory=method.memory,
        ntk=chosen.ntk,
        seed=int(config.seed),
    )


def _usual_images(effort: Effort) -> int:
    images = effort.images_per_step
    if jax.default_backend() == "cpu":
        return images
    return max(images, min(_ACCELERATOR_FACTOR * images, _ACCELERATOR_IMAGES))
