"""The centre and scale of each view: a public prior, moved by a small release of its own."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.embedding.views import Views, is_pixels
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.sums import Noised, Query

# Clips, in units of the prior's own spread. They leave room for data unlike the prior.
_CLIPS = {"means": 2.0, "squares": 5.0}
_VARIANCE_BLEND = 0.3  # Keeps nearly constant coordinates from being blown up.
_SMALLEST_VARIANCE = 0.02  # Of the prior's.


class Statistics(NamedTuple):
    """(tokens − centre) / scale has a mean square norm of about 1."""

    centre: Float[Array, "feature"]
    scale: Float[Array, "feature"]

    def standardise(self, tokens: Array) -> Array:
        return (tokens - self.centre) / self.scale


def public_statistics(batches: Iterable[Views]) -> dict[str, Statistics]:
    """The prior, from batches of public images that are all of one size."""
    moments: dict[str, list[np.ndarray]] = {}
    for views in batches:
        for view, tokens in views.items():
            values = np.asarray(tokens, np.float64).reshape(-1, tokens.shape[-1])
            moments.setdefault(view, []).append(np.stack([values.mean(0), (values**2).mean(0)]))
    pooled = {view: np.mean(pairs, axis=0) for view, pairs in moments.items()}
    return {view: _statistics(view, m, squares - m**2) for view, (m, squares) in pooled.items()}


def moment_queries(prior: Mapping[str, Statistics], share: float) -> dict[str, Query]:
    each = share / (len(_CLIPS) * len(prior))
    return {
        f"{moment}/{view}": Query(share=each, shape=statistics.centre.shape, clip=clip)
        for view, statistics in prior.items()
        for moment, clip in _CLIPS.items()
    }


def moment_contributions(prior: Mapping[str, Statistics], views: Views) -> dict[str, Factors]:
    contributions = {}
    for view, tokens in views.items():
        tokens = prior[view].standardise(tokens)
        contributions[f"means/{view}"] = as_factors(tokens.mean(axis=1))
        squares = (tokens**2).mean(axis=1) * tokens.shape[-1] ** 0.5
        contributions[f"squares/{view}"] = as_factors(squares)
    return contributions


def noised_statistics(
    prior: Mapping[str, Statistics], moments: Mapping[str, Noised], noised_size: float
) -> dict[str, Statistics]:
    """Post-processing: what the noised moments say, as far as they stand above their noise."""
    result = {}
    for view, statistics in prior.items():
        centre, scale = map(np.asarray, statistics)
        # In units of the prior's spread, a coordinate has mean 0 and a mean square near 1.
        root = len(centre) ** 0.5
        means, squares = (
            Noised(*(part * root / max(noised_size, 1) for part in moments[f"{moment}/{view}"]))
            for moment in _CLIPS
        )
        mean = _shrunk(means, 0.0)
        level = 1 + (squares.value.mean() - 1) / (1 + (2 * squares.noise_stddev / root) ** 2)
        level = float(np.clip(level, _SMALLEST_VARIANCE, _CLIPS["squares"]))
        # The floor is relative, since the difference of two noised values can be anything.
        variance = np.maximum(_shrunk(squares, level) - mean**2, level / 10)
        result[view] = _statistics(
            view, centre + mean * scale / root, variance * scale**2 / root**2
        )
    return result


def _shrunk(noised: Noised, towards: float) -> np.ndarray:
    """The James–Stein estimate, made cautious by two standard errors of the noise's energy."""
    offsets = noised.value - towards
    noise = noised.noise_stddev**2 * (1 + 2 * (2 / len(offsets)) ** 0.5)
    return towards + offsets * max(0.0, 1 - noise / np.mean(offsets**2))


def _statistics(view: str, mean: np.ndarray, variance: np.ndarray) -> Statistics:
    variance = np.maximum(variance, 1e-12)
    blended = (
        np.ones_like(mean) if is_pixels(view) else variance + _VARIANCE_BLEND * variance.mean()
    )
    scale = np.sqrt(blended * np.sum(variance / blended))
    return Statistics(jnp.asarray(mean, jnp.float32), jnp.asarray(scale, jnp.float32))
