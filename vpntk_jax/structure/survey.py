"""Whether images share a layout at all, and whether they have colour."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.models.layers import Maps
from vpntk_jax.structure import cosines

# The classes' means explain 49 % on chest X-rays, 41 % on Fashion-MNIST, 2 % on CIFAR-10 and 0 on
# EuroSAT. On faces, with 19 %, the refiner only draws level with prompts.
STRONG_LAYOUT = 0.14

# Coarser coefficients hold the sky above the ground, which unrelated photographs share too.
_FIRST, BAND = 13, 64
_SOME_COLOUR = 0.02
_WANTED_ERROR = 0.01


class Survey(NamedTuple):
    explained: float  # The share of the contrast in the band that class means explain, at least.
    colour: bool


def marks(images: Maps) -> tuple[Float[Array, "batch band"], Float[Array, "batch 1"]]:
    """Each image's middle frequencies, and a number that passes 1 if it has colour."""
    grey = images.mean(axis=-1, keepdims=True)
    colour = jnp.abs(images - grey).mean(axis=(1, 2, 3)) / _SOME_COLOUR
    return jnp.asarray(cosines.to_coefficients(grey))[:, _FIRST : _FIRST + BAND], colour[:, None]


def tolerable_noise(counts: Float[np.ndarray, "class"]) -> float:
    """On the band's sums, for an explained share that is good to `_WANTED_ERROR`."""
    return float(np.sqrt(_WANTED_ERROR * np.sum(counts**2) / np.sqrt(2 * BAND * len(counts))))


def explained_share(
    sums: Float[np.ndarray, "class band"], noise: float, counts: Float[np.ndarray, "class"]
) -> float:
    """From the noised sums of the band's directions, less the noise's energy and twice its error.

    Many small classes may each be lost in noise and still show a layout together.
    """

    def sure(sums: np.ndarray, noise: float, counts: np.ndarray) -> float:
        doubt = noise**2 * (sums.size + 2 * np.sqrt(2 * sums.size))
        return (np.sum(sums**2) - doubt) / np.sum(counts**2)

    together = sure(sums.sum(axis=0), noise * len(counts) ** 0.5, counts.sum())
    return float(np.clip(max(sure(sums, noise, counts), together), 0, 1))
