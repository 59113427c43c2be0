"""The prompts, which are the only trained parameters, and how they become images.

By default the class enters through the latent alone. Per-class prompts near the pixels act as
watermarks: a classifier then learns the mark and not the class.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from vpntk_jax.generators.base import Generator, with_channels
from vpntk_jax.layers import Maps

# Stored prompts assume these two.
NOISE_SCALE = 0.85
MIX_SCALE = 1 / 11

_LATENT = ("modes", "shift", "mix")
# The per-class prompts that each site trains. Only "layers" trains the shared ones too.
SITES = {"layers": _LATENT, "latent": _LATENT, "pixel": ("pixel",), "feature": ("feature",)}


class Prompts(NamedTuple):
    latent: dict[str, Array]  # By class: modes, shift, mix, and any pixel or feature prompt.
    shared: dict[str, Array]  # By the generator's prompt sites; they carry the domain.

    def at(self, site: str) -> "Prompts":
        """The part that `site` trains."""
        own = {name: self.latent[name] for name in SITES[site]}
        return Prompts(own, self.shared if site == "layers" else {})

    def updated(self, part: "Prompts") -> "Prompts":
        return Prompts(self.latent | part.latent, self.shared | part.shared)


def draw_latents(
    key: Array, prompts: Prompts, classes: Int[Array, "class"], per_class: int
) -> Float[Array, "class*per_class latent"]:
    modes, shift, mix = (prompts.latent[name][classes] for name in _LATENT)
    noise_key, mode_key = jax.random.split(key)
    noise = jax.random.normal(noise_key, (len(classes), per_class, shift.shape[-1]))
    choices = jax.random.randint(mode_key, (len(classes), per_class), 0, modes.shape[1])
    chosen = jax.nn.one_hot(choices, modes.shape[1]) @ modes
    latents = NOISE_SCALE * noise + MIX_SCALE * noise @ mix + shift[:, None] + chosen
    return latents.reshape(-1, latents.shape[-1])


def render(
    generator: Generator,
    prompts: Prompts,
    latents: Array,
    labels: Int[Array, "batch"],
    channels: int,
) -> Maps:
    images = with_channels(generator(latents, prompts.shared), channels)
    if "pixel" in prompts.latent:
        return (images + prompts.latent["pixel"][labels]).clip(-1, 1)
    return images


@jax.jit(static_argnames="channels")
def draw_images(
    generator: Generator, prompts: Prompts, key: Array, labels: Int[Array, "batch"], channels: int
) -> Maps:
    latents = draw_latents(key, prompts, jnp.asarray(labels), 1)
    return render(generator, prompts, latents, labels, channels)
