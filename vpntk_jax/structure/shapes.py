"""The size and the channels of the synthetic images, where the user names none."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.models.layers import Maps
from vpntk_jax.privacy.report import Noised

SIDES = (32, 64, 128)  # The next size would take hours on a CPU, so it must be asked for.
LARGEST_PROMPTED = 64  # No generator that comes with the package draws finer detail.

_SOME_COLOUR = 0.02  # Grey pictures that were saved in colour differ from grey by less.
_FEW = 0.2  # Colour that is dropped is lost for good, so a minority of images keeps it.
_WANTED_ERROR = 1 / 25  # Of a share of the images.


def tolerable_noise(size: float) -> float:
    return _WANTED_ERROR * max(size, 1)


def votes(sides: Int[np.ndarray, "image"]) -> Float[np.ndarray, "image step"]:
    """For or against each step up in size: an image wants the size that is nearest in ratio."""
    between = np.sqrt(np.multiply(SIDES[1:], SIDES[:-1]))
    return np.where(sides[:, None] > between, 1, -1) / len(between) ** 0.5


def elected(sums: Noised) -> int:
    """The largest size that surely has a majority."""
    return SIDES[int(np.cumprod(sums.value > 2 * sums.noise_stddev).sum())]


def colourfulness(images: Maps) -> Float[Array, "batch 1"]:
    """0 for a grey image, and from 1 for one in colour."""
    gaps = jnp.abs(images - images.mean(axis=-1, keepdims=True))
    return gaps.mean(axis=(1, 2, 3))[:, None] / _SOME_COLOUR


def channels_for(in_colour: Noised, size: float) -> int:
    return 1 if in_colour.value + 2 * in_colour.noise_stddev < _FEW * size else 3
