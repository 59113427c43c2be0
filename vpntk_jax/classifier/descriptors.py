"""One vector for a whole image: each channel's mean and spread, at several depths of a backbone.

Early stages see stain and texture, and late ones shapes. It is pure and differentiable.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.layers import Maps

_CENTRE_STDDEV = 0.15  # Of the central window, in sides of the image.
_SMALLEST_VARIANCE = 1e-6  # Keeps the root's gradient finite.


def descriptor(backbone: Backbone, images: Maps) -> Float[Array, "batch feature"]:
    """Of unit norm, with an equal part for each stage. Images are in [−1, 1]."""
    return descriptor_of(backbone.stages(images))


def descriptor_of(stages: tuple[Maps, ...]) -> Float[Array, "batch feature"]:
    """The same, for a caller that has run the backbone already."""
    return jnp.hstack([_moments(maps) for maps in stages]) / len(stages) ** 0.5


def _moments(maps: Maps) -> Float[Array, "batch feature"]:
    tokens = jax.nn.standardize(maps.reshape(len(maps), -1, maps.shape[-1]), epsilon=1e-6)
    windows = _windows(maps.shape[1])
    mean = windows @ tokens
    spread = jnp.sqrt(jnp.maximum(windows @ tokens**2 - mean**2, 0) + _SMALLEST_VARIANCE)
    return jnp.stack([mean, spread], axis=2).reshape(len(maps), -1) / (2 * maps.shape[-1]) ** 0.5


def _windows(side: int) -> Float[np.ndarray, "window position"]:
    """Weights that add up to 1: over the whole image, and over its centre."""
    squares = ((np.arange(side) + 0.5) / side - 0.5) ** 2
    centre = np.exp(-(squares[:, None] + squares).ravel() / (2 * _CENTRE_STDDEV**2))
    return np.stack([np.full(side**2, side**-2.0), centre / centre.sum()]).astype(np.float32)
