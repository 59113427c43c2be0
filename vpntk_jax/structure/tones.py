"""Tones: an image's exposure, stain and sharpness in a few numbers, and each class's Gaussian.

A fit matches each class's mean texture, and leaves its images too much alike in these. A network
from scratch learns them first, and so fails on real images that lie outside that narrow range.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

# Stored tones assume these, and all of `tones_of`.
FINEST, SCALES = 64, 4  # Edges are measured at this side, and at each half of it.
HUES = (np.array([[1, 0, -1], [-1, 2, -1]]) / np.sqrt([[2], [6]])).astype(np.float32)
HUE_GAINS, SATURATION_GAIN = (2.0, 4.0), 0.4  # All gains bring the tones to a like spread.
GREY = 2 + SCALES  # This many tones come before the hues'.
_USUAL_EDGES, _FAINTEST = 0.1, 0.004

CLIP = 2.5  # Of `tones_of`.
_NARROWEST = 0.2  # Of a class's variance along any direction, over the guess at it.
# Classes that vary this much are several kinds of image, and to grade one into another spoils it.
# Blood cells (0.08) and land cover (0.18) gain by grading, and lymph-node tiles (0.28) would lose.
_TOO_WIDE = (0.21, 0.26)
_BEARABLE_ERROR = 0.3  # Of a class's mean, in its standard deviations.


class Tones(NamedTuple):
    means: Float[np.ndarray, "class tone"]
    covariances: Float[np.ndarray, "class tone tone"]
    trusts: Float[np.ndarray, "class"]  # How far to go by them, from 0 to 1.


def tones_of(
    images: Float[np.ndarray, "batch side side channel"],
) -> Float[np.ndarray, "batch tone"]:
    """Those of its grey levels, and then each hue's mean and spread. Images are in [−1, 1]."""
    grey = _small(images.mean(axis=-1))
    found = [grey_tones(grey, np)]
    for mix, gain in zip(HUES, HUE_GAINS, strict=True) if images.shape[-1] > 1 else ():
        hue = _small(images @ mix)
        saturation = _log_spread(hue, np) - _log_spread(grey, np) + 1
        found += [gain * hue.mean(axis=(1, 2)), SATURATION_GAIN * saturation]
    return np.column_stack(found)


def grey_tones(grey: Any, xp: Any) -> Any:
    """Brightness, contrast, the strength of edges, and its change from scale to scale. `xp` is
    NumPy, or JAX's."""
    brightness, contrast, edges = grey.mean(axis=(1, 2)), _log_spread(grey, xp), []
    for _ in range(SCALES):
        falling, rising = grey[:, 1:, 1:] - grey[:, :-1, :-1], grey[:, 1:, :-1] - grey[:, :-1, 1:]
        edges.append(xp.log(xp.sqrt(falling**2 + rising**2 + _FAINTEST**2).mean(axis=(1, 2))))
        grey = _halved(grey)
    found = [
        1.5 * brightness,
        0.7 * (contrast - edges[-1]),
        0.5 * (edges[1] - np.log(_USUAL_EDGES)),
    ]
    return xp.stack(found + [1.5 * (b - a) for a, b in itertools.pairwise(edges)], axis=1)


def power(matrices: np.ndarray, exponent: float, least: float = 0) -> np.ndarray:
    """Of symmetric matrices, whose eigenvalues are first raised to `least`."""
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    return (vectors * values.clip(min=least)[..., None, :] ** exponent) @ vectors.mT


def gaussians(
    means: Float[np.ndarray, "class tone"],
    errors: Float[np.ndarray, "class"],
    roots: Float[np.ndarray, "class tone tone"],
    moments: Float[np.ndarray, "class tone tone"],
    noises: Float[np.ndarray, "class"],
) -> Tones:
    """`roots` are those of first guesses at the covariances. The means' errors and the noised
    `moments` are in their units, and a moment is drawn to the guess as far as it is noise."""
    guess, variances = np.eye(means.shape[1]), noises**2 / 2
    gaps = (moments + moments.mT) / 2 - guess
    signal = max(np.average((gaps**2).mean(axis=(1, 2)) - variances, weights=variances**-2), 0)
    moments = guess + (signal / (signal + variances))[:, None, None] * gaps
    covariances = roots @ power(moments, 1, _NARROWEST) @ roots.mT
    spread = np.sqrt(np.einsum("cii->c", covariances) / len(guess)).mean()
    trusts = np.interp(spread, _TOO_WIDE, (1, 0)) / (1 + (errors / _BEARABLE_ERROR) ** 2)
    return Tones(means, covariances, trusts)


def mixed(parts: Sequence[Tones], shares: Float[np.ndarray, "part class"]) -> Tones:
    """The moments of several sites' images together, so that their stains' differences stay."""
    means, covariances, trusts = map(np.stack, zip(*parts, strict=True))
    mean = np.einsum("pc,pct->ct", shares, means)
    covariances = covariances + (means - mean)[..., None] * (means - mean)[:, :, None]
    return Tones(mean, np.einsum("pc,pcij->cij", shares, covariances), np.sum(shares * trusts, 0))


def _log_spread(maps: Any, xp: Any) -> Any:
    return xp.log(maps.var(axis=(1, 2)) + _FAINTEST**2) / 2


def _small(maps: np.ndarray) -> np.ndarray:
    return _small(_halved(maps)) if maps.shape[1] > FINEST else maps


def _halved(maps: Any) -> Any:
    maps = maps[:, ::2] + maps[:, 1::2]
    return (maps[:, :, ::2] + maps[:, :, 1::2]) / 4
