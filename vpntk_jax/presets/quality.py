"""What each --quality means. The user chooses it, never the hardware: a release is made once."""

import dataclasses
import statistics
from collections.abc import Iterable

from vpntk_jax.errors import require_choice

SIZES = (32, 64, 128, 256)

# From 200 images a class, EuroSAT peaks near 400 steps, and by 3,000 has lost 20 points.
_STEPS_FOR_THE_SMALLEST_CLASS = 120
_FAR_FROM_NOISE = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Effort:
    """Of one synthesiser's fit and sampling."""

    steps: int  # Unless the noise allows fewer.
    images_per_step: int
    latent_learning_rate: float
    shared_learning_rate: float
    tuned_steps: int  # The learning rates suit this many or more; a shorter fit raises them.
    samples: int
    ample_steps: int = 0  # What large classes may take in place of `steps`.
    least_steps: int = 0  # However small the classes are.
    slowness: int = 1  # It takes this many times as long as prompts do to learn the noise.

    def length(self, allowed_by_noise: int) -> int:
        """Steps past the usual ones pay only where the noise is still far away."""
        allowed = self.slowness * allowed_by_noise
        ample = min(self.ample_steps, allowed // _FAR_FROM_NOISE)
        return max(min(self.steps, allowed), ample, self.least_steps)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Quality:
    magnification: int  # Of the images, on their way into the backbone.
    whole_units: int
    texture_units: int
    weight_scale: float
    labeller_backbone: str
    labeller_size: int  # Whatever the images' size is, so that all sites' labellers can be joined.
    classes_per_step: int
    prompting: Effort
    refining_factor: int  # Multiplies the steps, images and samples of `_REFINING`.
    painting_factor: int  # The same for `_PAINTING`.
    scoring_width: int
    scoring_steps: int
    scoring_batch_size: int

    def backbone_input(self, size: int, painted: bool = False, laid_out: bool = False) -> int:
        """A painter draws large images at three quarters of their side. Over a layout it is seen
        at half, where one unit of the backbone spans a whole tumour or organ."""
        detail = size if not painted or size <= 64 else size // 2 if laid_out else 3 * size // 4
        return min(self.magnification * detail, SIZES[-1])

    def painting(self, size: int) -> Effort:
        steps, images, samples = (self.painting_factor * x for x in _PAINTING[size])
        return Effort(
            steps=steps,
            images_per_step=images,
            latent_learning_rate=0.02,
            shared_learning_rate=0.02,
            tuned_steps=0,
            samples=samples,
            least_steps=steps // 2,  # It starts from nothing.
            slowness=2,  # Brain scans still gain at twice the steps.
        )

    def refining(self, size: int) -> Effort:
        steps, images, samples = (self.refining_factor * x for x in _REFINING[size])
        return Effort(
            steps=steps,
            images_per_step=images,
            latent_learning_rate=0.02,
            shared_learning_rate=0.014,
            tuned_steps=800,
            samples=samples,
            ample_steps=5 * steps // 2,  # Faces gain 1.7 points from 1,200 to 3,000 steps.
        )


# Steps, images a step, and samples, by size.
_REFINING = {
    32: (1200, 40, 20_000),
    64: (800, 20, 10_000),
    128: (700, 10, 4000),
    256: (600, 6, 2000),
}
_PAINTING = {
    32: (1800, 8, 10_000),
    64: (1800, 8, 6000),
    128: (1800, 8, 4000),
    256: (1800, 8, 2000),
}
_PROMPTING = Effort(
    steps=3000,  # Half as many, with a higher learning rate, cost EuroSAT 1.4 points.
    images_per_step=40,
    latent_learning_rate=0.02,
    shared_learning_rate=0.005,
    tuned_steps=1200,
    samples=20_000,
)
_STANDARD = Quality(
    magnification=2,
    whole_units=256,
    texture_units=128,
    weight_scale=1.0,
    labeller_backbone="vit_s16",
    labeller_size=160,
    classes_per_step=10,
    prompting=dataclasses.replace(
        _PROMPTING, images_per_step=100, shared_learning_rate=0.01, samples=50_000
    ),
    refining_factor=2,
    painting_factor=2,
    scoring_width=64,
    scoring_steps=1500,
    scoring_batch_size=256,
)
QUALITIES = {
    "fast": Quality(
        magnification=1,
        whole_units=64,
        texture_units=128,
        weight_scale=1.0,
        labeller_backbone="vit_s16",
        labeller_size=128,
        classes_per_step=5,
        prompting=_PROMPTING,
        refining_factor=1,
        painting_factor=1,
        scoring_width=32,
        scoring_steps=1000,
        scoring_batch_size=128,
    ),
    "standard": _STANDARD,
    "best": dataclasses.replace(
        _STANDARD,
        labeller_backbone="dinov2_small",
        labeller_size=224,
        prompting=dataclasses.replace(
            _STANDARD.prompting, steps=10_000, images_per_step=320, samples=100_000
        ),
        refining_factor=5,
        painting_factor=4,
    ),
}


def steps_before_noise(counts: Iterable[float], smallest_useful_class: float) -> int:
    """How long a fit may run before it learns more of the release's noise than of its classes.

    Classes share prompts, and so one length. The geometric mean heeds the small ones without
    letting the smallest decide alone. `counts` must be noised or public.
    """
    ratios = [max(float(count) / smallest_useful_class, 1) for count in counts]
    return round(_STEPS_FOR_THE_SMALLEST_CLASS * statistics.geometric_mean(ratios))


def quality_named(name: str) -> Quality:
    require_choice("quality", name, QUALITIES)
    return QUALITIES[name]
