"""Whether images have an up and a down, or would look as usual in any of their eight turns.

Cells and tissue lie on a slide as they fell. Round cells share an outline, but that is no layout:
all that is left of their mean image is what turning leaves alone.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.models.layers import Maps, average_pool

# Upright shares without noise: lymph-node tiles 0.1 %, land cover 0.4 %, blood cells 2.4 %;
# CIFAR-10 8 %, brain scans 20 %, and chests 76 %.
UPRIGHT = 0.055

SIDE, _CELLS = 32, 4
MARKS = 3 * _CELLS**2
_EDGE_GAIN = 8.0  # Brings edges level with brightness.
_FAINTEST = 0.02  # Marks that are shorter are not scaled up to norm 1.
_WANTED_ERROR = 0.002


def marks(images: Maps) -> Float[Array, "batch mark"]:
    """Brightness, and edges down and across, on a coarse grid, less their mean over all turns."""
    grey = average_pool(images.mean(axis=-1, keepdims=True), SIDE)
    down, across = (_EDGE_GAIN * jnp.abs(slope) for slope in jnp.gradient(grey, axis=(1, 2)))
    grid = average_pool(jnp.concatenate([grey, down, across], axis=-1), _CELLS)
    usual = (grid + grid[:, ::-1]) / 2
    usual = (usual + usual[:, :, ::-1]) / 2
    usual = (usual + usual.swapaxes(1, 2)[..., np.array([0, 2, 1])]) / 2
    found = (grid - usual).reshape(len(images), MARKS)
    return found * jax.lax.rsqrt(jnp.sum(found**2, axis=1, keepdims=True) + _FAINTEST**2)


def tolerable_noise(counts: Float[np.ndarray, "group"]) -> float:
    """On the marks' sums, for an upright share that is good to `_WANTED_ERROR`."""
    return float(np.sqrt(_WANTED_ERROR * np.sum(counts**2) / np.sqrt(2 * MARKS * len(counts))))


class Uprightness(NamedTuple):
    share: float  # How much of the marks the groups' means explain.
    error: float

    @property
    def is_likely(self) -> bool:
        return self.share >= UPRIGHT

    @property
    def allows_turns(self) -> bool:
        """To turn a chest would be far worse than to leave a cell unturned."""
        return self.share + 2 * self.error < UPRIGHT


def uprightness(
    sums: Float[np.ndarray, "group mark"], noise: float, counts: Float[np.ndarray, "group"]
) -> Uprightness:
    """Less the noise's energy."""
    energy, total = np.sum(sums**2) - sums.size * noise**2, np.sum(counts**2)
    return Uprightness(float(energy / total), float(noise**2 * np.sqrt(2 * sums.size) / total))


def turned(images: Maps, key: Array) -> Maps:
    """Each in one of its eight turns, at random."""
    flips = jax.random.bernoulli(key, shape=(3, len(images), 1, 1, 1))
    images = jnp.where(flips[0], images[:, ::-1], images)
    images = jnp.where(flips[1], images[:, :, ::-1], images)
    return jnp.where(flips[2], images.swapaxes(1, 2), images)
