"""The label mapping: where in a generator's latent space each class starts."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from vpntk_jax.classifier.labeller import Scorer
from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_pixels
from vpntk_jax.models.generators.base import Generator, with_channels, zero_prompts
from vpntk_jax.synthesis.assignment import assign
from vpntk_jax.synthesis.parameters import Parameters
from vpntk_jax.synthesis.prompts.model import MIX_SCALE, NOISE_SCALE

_MODES = 32
_MODE_SPREAD = 0.5
# The weights of a condition and of the noise on it, which keep its variance at 1.
_CONDITION_SPREAD, _CONDITION_NOISE = 0.9, 0.44
_CANDIDATES_A_MODE, _MOST_CANDIDATES = 8, 5000
_PUBLIC_IMAGES = 512


def starting_prompts(
    generator: Generator, classes: int, channels: int, scorer: Scorer | None, seed: int
) -> Parameters:
    """A class's modes are the latents whose images `scorer` finds most like it. Without one, they
    are a random condition and its nearest neighbours, or just random."""
    random, conditions = np.random.default_rng(seed), np.asarray(generator.conditions)
    size, leading = generator.latent_size, conditions.shape[1] if len(conditions) else 0
    if scorer is None:
        modes = random.standard_normal((classes, _MODES, size), np.float32)
        if leading:
            modes[..., :leading] = _neighbourhoods(conditions, classes, random)
    else:
        count = min(classes * _MODES * _CANDIDATES_A_MODE, _MOST_CANDIDATES)
        latents = _random_latents(generator, count, random)
        each = min(_MODES, count // classes)
        labels = assign(scorer(_images(generator, latents, channels)), np.full(classes, each))
        modes = np.stack([np.resize(latents[labels == c], (_MODES, size)) for c in range(classes)])
    is_condition = np.arange(size) < leading
    mix = np.diag(is_condition * (_CONDITION_NOISE - NOISE_SCALE) / MIX_SCALE)
    latent = {
        "modes": modes * np.where(is_condition, _CONDITION_SPREAD, _MODE_SPREAD),
        "shift": np.zeros((classes, size)),
        "mix": np.broadcast_to(mix, (classes, size, size)),
    }
    return Parameters(
        jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), latent), zero_prompts(generator)
    )


def public_samples(
    generator: Generator, channels: int
) -> UInt8[np.ndarray, "image size size channel"]:
    """Unprompted images, from which a release takes its clips and priors."""
    latents = _random_latents(generator, _PUBLIC_IMAGES, np.random.default_rng(0))
    return _images(generator, latents, channels)


def _neighbourhoods(
    conditions: np.ndarray, classes: int, random: np.random.Generator
) -> Float[np.ndarray, "class mode condition"]:
    centres = conditions[np.resize(random.permutation(len(conditions)), classes)]
    distances = (conditions**2).sum(axis=1) - 2 * centres @ conditions.T
    near = max(1, min(_MODES, len(conditions) // classes))
    return conditions[np.argsort(distances, axis=1)[:, np.arange(_MODES) % near]]


def _random_latents(generator: Generator, count: int, random: np.random.Generator) -> np.ndarray:
    latents = random.standard_normal((count, generator.latent_size), np.float32)
    if len(conditions := np.asarray(generator.conditions)):
        rows = np.resize(random.permutation(len(conditions)), count)
        latents[:, : conditions.shape[1]] = conditions[rows]
    return latents


def _images(generator: Generator, latents: np.ndarray, channels: int) -> np.ndarray:
    def pixels(batch: np.ndarray) -> np.ndarray:
        return to_pixels(np.asarray(with_channels(_unprompted(generator, batch), channels)))

    return in_batches(pixels, latents, batch_size_for(max(generator.size, 64)))


@jax.jit
def _unprompted(generator: Generator, latents: Array) -> Array:
    return generator(latents, zero_prompts(generator))
