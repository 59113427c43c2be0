"""Images as cosine coefficients, partly whitened. Stored structures assume every formula here."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.fft
from jaxtyping import Array, Float

from vpntk_jax.models.layers import Maps

Coefficients = Float[Array | np.ndarray, "batch coefficient"]

_WHITENING = 0.4  # Gives edges more of each image's clip, and so less of the noise.
_COLOUR_RANK = 2.5  # Colour varies about as little as brightness at this multiple of the frequency.


class _Table(NamedTuple):
    """Coefficients are in order from coarse to fine."""

    order: np.ndarray
    weights: np.ndarray
    kinds: np.ndarray  # From 0 to 3: brightness or colour, and symmetric or not.


def to_coefficients(images: Maps) -> Coefficients:
    batch, side, _, channels = images.shape
    order, weights, _ = table(side, channels)
    waves = jnp.einsum("byxc,vy,ux,dc->bvud", images, *map(cosine_basis, (side, side, channels)))
    return waves.reshape(batch, -1)[:, order] * weights


def to_images(coefficients: Coefficients, side: int, channels: int, xp: Any = jnp) -> Any:
    """Coefficients that are missing at the fine end count as zero. `xp` may be NumPy."""
    order, weights, _ = table(side, channels)
    whole = xp.pad(coefficients, ((0, 0), (0, len(order) - coefficients.shape[1]))) / weights
    waves = whole[:, order.argsort()].reshape(-1, side, side, channels)
    bases = map(cosine_basis, (side, side, channels))
    return xp.einsum("bvud,vy,ux,dc->byxc", waves, *bases, optimize="greedy")


@functools.cache
def table(side: int, channels: int) -> _Table:
    """Scaled so that a picture has the same coefficients at any side, in grey or in colour."""
    down, across, channel = np.indices((side, side, channels)).reshape(3, -1)
    frequency = np.sqrt(down**2 + across**2) + 1
    order = np.argsort(np.where(channel > 0, _COLOUR_RANK, 1) * frequency, kind="stable")
    weights = frequency[order] ** _WHITENING / (side * channels**0.5)
    # Bodies are nearly symmetric, so their odd waves across are much weaker than the even ones.
    kinds = 2 * (channel > 0) + across % 2
    return _Table(order, weights.astype(np.float32), kinds[order])


def cosine_basis(length: int) -> np.ndarray:
    return scipy.fft.dct(np.eye(length, dtype=np.float32), norm="ortho", axis=0)
