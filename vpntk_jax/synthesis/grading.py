"""Grades samples, as a film is graded, so that each class has its released tones."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_pixels, to_signed
from vpntk_jax.models.layers import Maps, average_pool, resize
from vpntk_jax.structure.tones import (
    FINEST,
    GREY,
    HUE_GAINS,
    HUES,
    SATURATION_GAIN,
    SCALES,
    Tones,
    grey_tones,
    power,
    tones_of,
)

Pixels = UInt8[np.ndarray, "image size size channel"]

_PRIOR_IMAGES = 2  # So that a class with a few samples is hardly changed.
_FARTHEST = 2.0  # Of a move, in standard deviations.
_STEPS, _RIDGE = 3, 0.003
# Brightness comes first, or it would be given up for a sharpness that is out of reach.
_WEIGHTS = np.where(np.arange(GREY) == 0, 5, 1)[:, None]
_LEAST, _MOST = -0.8, 1.2  # Of each knob.
_MOST_SATURATION = 1.5  # More brings out fringes of colours that no stain gives.
# Changes fade out this near to black and white, or they would fog a dark ground and tint glass.
_BLACK, _WHITE = 0.3, 0.15


class Grader:
    """It remembers the tones that it has seen, since one round may hold few images of a class."""

    def __init__(self, released: Tones):
        self._released = released
        self._seen = [np.zeros((0, released.means.shape[1]))] * len(released.means)

    def __call__(self, pixels: Pixels, labels: Int[np.ndarray, "image"]) -> Pixels:
        tones = tones_of(to_signed(pixels)).astype(np.float64)
        for label in np.unique(labels):
            own = tones[labels == label]
            mean, covariance, trust = (part[label] for part in self._released)
            self._seen[label] = seen = np.vstack([self._seen[label], own])
            tones[labels == label] += trust * (_transported(own, seen, mean, covariance) - own)
        return in_batches(
            lambda rows: to_pixels(_graded(to_signed(pixels[rows]), tones[rows])),
            np.arange(len(pixels)),
            batch_size_for(2 * pixels.shape[1]),
        )


def _transported(
    tones: np.ndarray, seen: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> Float[np.ndarray, "image tone"]:
    """By the linear map that moves them least, and gives `seen` this mean and covariance."""
    root = power(covariance, 0.5)
    own, seen = (np.linalg.solve(root, (rows - mean).T).T for rows in (tones, seen))
    count = len(seen) + _PRIOR_IMAGES
    centre = seen.sum(axis=0) / count
    spread = ((seen - centre).T @ (seen - centre) + _PRIOR_IMAGES * np.eye(len(mean))) / count
    moves = (own - centre) @ power(spread, -0.5) - own
    return tones + moves.clip(-_FARTHEST, _FARTHEST) @ root


def _graded(images: np.ndarray, wanted: Float[np.ndarray, "batch tone"]) -> np.ndarray:
    grey = images.mean(axis=-1, keepdims=True)
    knobs = np.zeros((len(images), SCALES + 3), np.float32)
    for _ in range(_STEPS):  # Of Gauss–Newton.
        found, slopes = map(np.asarray, _linearised(grey, knobs))
        slopes, gaps = _WEIGHTS * slopes, _WEIGHTS * (wanted[:, :GREY] - found)[..., None]
        pull = slopes.mT @ gaps - _RIDGE * knobs[..., None]
        moves = np.linalg.solve(slopes.mT @ slopes + _RIDGE * np.eye(knobs.shape[1]), pull)
        knobs = (knobs + moves[..., 0]).clip(_LEAST, _MOST).astype(np.float32)
    images = images - grey + np.asarray(_turned(grey, knobs))
    return _stained(images, wanted) if images.shape[-1] > 1 else images


@jax.jit
def _linearised(grey: Maps, knobs: Array) -> tuple[Array, Float[Array, "batch tone knob"]]:
    def tones(turns: Array) -> tuple[Array, Array]:
        found = grey_tones(_turned(average_pool(grey, FINEST), knobs + turns)[..., 0], jnp)
        return found, found

    slopes, found = jax.jacfwd(tones, has_aux=True)(jnp.zeros(knobs.shape[1]))
    return found, slopes


@jax.jit
def _turned(grey: Maps, knobs: Float[Array, "batch knob"]) -> Maps:
    """The knobs are the contrast at each scale, the exposure and the gamma."""
    side = grey.shape[1]
    blurred = [resize(resize(grey, min(side, FINEST) >> n + 1), side) for n in range(SCALES)]
    levels = grey, *blurred, grey.mean(axis=(1, 2), keepdims=True)
    bands = [_lit(grey) * (fine - coarse) for fine, coarse in itertools.pairwise(levels)]
    changes = *bands, 0.7 * (grey + 1) * _lit(grey), 0.5 * (1 - grey**2)
    moves = (knobs[:, n, None, None, None] * change for n, change in enumerate(changes))
    return (grey + sum(moves)).clip(-1, 1)


def _stained(images: np.ndarray, wanted: Float[np.ndarray, "batch tone"]) -> np.ndarray:
    """With each hue's cast and saturation, which leave the grey levels alone."""
    gaps = (wanted - tones_of(images))[:, None, None, GREY:]
    hues, lit = images @ HUES.T, _lit(images.mean(axis=-1, keepdims=True))
    saturations = np.exp(gaps[..., 1::2] / SATURATION_GAIN).clip(max=_MOST_SATURATION)
    changes = lit * (saturations - 1) * (hues - hues.mean(axis=(1, 2), keepdims=True))
    casts = gaps[..., ::2] / HUE_GAINS - changes.mean(axis=(1, 2), keepdims=True)
    return images + (changes + casts * lit / lit.mean(axis=(1, 2), keepdims=True).clip(0.6)) @ HUES


def _lit(grey: Any) -> Any:
    return ((1 + grey) / _BLACK).clip(0, 1) * ((1 - grey) / _WHITE).clip(0, 1)
