"""The prompts, which are the only trained parameters, and their file.

The class enters through the latent alone. Per-class prompts near the pixels act as watermarks:
a classifier then learns the mark and not the class.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from vpntk_jax import storage
from vpntk_jax.generators.base import Generator, with_channels, zero_prompts
from vpntk_jax.layers import Maps
from vpntk_jax.privacy.report import PrivacyReport

_MODES = 32
_MODE_SPREAD = 0.5
# Stored prompts assume these two.
_NOISE_SCALE = 0.85
_MIX_SCALE = 1 / 11


class Prompts(NamedTuple):
    latent: dict[str, Array]  # Each class's modes, shift and mix.
    shared: dict[str, Array]  # By the generator's prompt sites; they carry the domain.


@dataclasses.dataclass(frozen=True, kw_only=True)
class FittedPrompts:
    """All that sampling needs."""

    prompts: Prompts
    generator: str
    classes: tuple[str, ...]
    channels: int
    quality: str
    privacy: PrivacyReport
    fit: Mapping[str, Any]  # The fit's settings, and the checksum of its release.
    losses: Float[Array, "step"]


@functools.partial(jax.jit, static_argnames="classes")
def initial_prompts(key: Array, generator: Generator, classes: int) -> Prompts:
    size = generator.latent_size
    latent = {
        "modes": _MODE_SPREAD * jax.random.normal(key, (classes, _MODES, size)),
        "shift": jnp.zeros((classes, size)),
        "mix": jnp.zeros((classes, size, size)),
    }
    return Prompts(latent, zero_prompts(generator))


def draw_latents(
    key: Array, prompts: Prompts, classes: Int[Array, "class"], per_class: int
) -> Float[Array, "class*per_class latent"]:
    modes, shift, mix = (prompts.latent[name][classes] for name in ("modes", "shift", "mix"))
    noise_key, mode_key = jax.random.split(key)
    noise = jax.random.normal(noise_key, (len(classes), per_class, shift.shape[-1]))
    choices = jax.random.randint(mode_key, (len(classes), per_class), 0, modes.shape[1])
    chosen = jax.nn.one_hot(choices, modes.shape[1]) @ modes
    latents = _NOISE_SCALE * noise + _MIX_SCALE * noise @ mix + shift[:, None] + chosen
    return latents.reshape(-1, latents.shape[-1])


def render(generator: Generator, prompts: Prompts, latents: Array, channels: int) -> Maps:
    return with_channels(generator(latents, prompts.shared), channels)


_HEADER_FIELDS = ("generator", "classes", "channels", "quality", "privacy", "fit")


def save_prompts(path: storage.PathLike, fitted: FittedPrompts) -> None:
    arrays = (
        storage.in_section("latent", fitted.prompts.latent)
        | storage.in_section("shared", fitted.prompts.shared)
        | {"losses": fitted.losses}
    )
    storage.save(path, "prompts", {name: getattr(fitted, name) for name in _HEADER_FIELDS}, arrays)


def load_prompts(path: storage.PathLike) -> FittedPrompts:
    stored = storage.load(path, "prompts")
    fields = {name: stored.header[name] for name in _HEADER_FIELDS}
    fields["classes"] = tuple(fields["classes"])
    sections = [stored.section(name) for name in Prompts._fields]
    return FittedPrompts(
        prompts=Prompts(*jax.tree.map(jnp.asarray, sections)),
        losses=jnp.asarray(stored.arrays["losses"]),
        **fields,
    )
