"""What each --quality means. The user chooses it, never the hardware: a release is made once."""

import dataclasses

from vpntk_jax.errors import require_choice


@dataclasses.dataclass(frozen=True, kw_only=True)
class Quality:
    backbone_input: int
    whole_units: int
    texture_units: int
    weight_scale: float
    steps: int
    classes_per_step: int
    images_per_step: int
    latent_step_size: float
    shared_step_size: float
    samples: int
    scoring_width: int
    scoring_steps: int
    scoring_batch_size: int


QUALITIES = {
    "fast": Quality(
        backbone_input=32,
        whole_units=64,
        texture_units=128,
        weight_scale=1.0,
        steps=1200,
        classes_per_step=5,
        images_per_step=40,
        latent_step_size=0.02,
        shared_step_size=0.005,
        samples=10_000,
        scoring_width=32,
        scoring_steps=1000,
        scoring_batch_size=128,
    ),
    "standard": Quality(
        backbone_input=64,
        whole_units=256,
        texture_units=128,
        weight_scale=1.0,
        steps=1000,
        classes_per_step=10,
        images_per_step=100,
        latent_step_size=0.02,
        shared_step_size=0.01,
        samples=50_000,
        scoring_width=64,
        scoring_steps=1500,
        scoring_batch_size=256,
    ),
}


def quality_named(name: str) -> Quality:
    require_choice("quality", name, QUALITIES)
    return QUALITIES[name]
