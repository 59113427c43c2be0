"""The centre and scale of each view."""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.embedding.views import Views, is_pixels
from vpntk_jax.models.layers import dense

_VARIANCE_BLEND = 0.3  # Keeps nearly constant coordinates from being blown up.


class Statistics(NamedTuple):
    """(tokens − centre) / scale has a mean square norm of about 1, and `whitening` keeps that."""

    centre: Float[Array, "feature"]
    scale: Float[Array, "feature"]
    whitening: Float[Array, "feature feature"] | None = None

    def standardise(self, tokens: Array) -> Array:
        tokens = (tokens - self.centre) / self.scale
        return tokens if self.whitening is None else dense(tokens, self.whitening)


def public_statistics(batches: Iterable[Views]) -> dict[str, Statistics]:
    """The prior, from batches of public images that are all of one size."""
    moments: dict[str, list[np.ndarray]] = {}
    for views in batches:
        for view, tokens in views.items():
            values = np.asarray(tokens, np.float64).reshape(-1, tokens.shape[-1])
            moments.setdefault(view, []).append(np.stack([values.mean(0), (values**2).mean(0)]))
    pooled = {view: np.mean(pairs, axis=0) for view, pairs in moments.items()}
    return {view: statistics_of(view, m, squares - m**2) for view, (m, squares) in pooled.items()}


def statistics_of(view: str, mean: np.ndarray, variance: np.ndarray) -> Statistics:
    variance = np.maximum(variance, 1e-12)
    blended = (
        np.ones_like(mean) if is_pixels(view) else variance + _VARIANCE_BLEND * variance.mean()
    )
    scale = np.sqrt(blended * np.sum(variance / blended))
    return Statistics(jnp.asarray(mean, jnp.float32), jnp.asarray(scale, jnp.float32))


def spreads_of(statistics: Statistics) -> Float[Array, "feature"]:
    """Each standardised coordinate's standard deviation, in a view that is not of pixels."""
    squares = statistics.scale**2
    variances = (1 - _VARIANCE_BLEND / (1 + _VARIANCE_BLEND) * squares.mean() / squares).clip(min=0)
    return jnp.sqrt(variances / variances.sum())


def class_shares(sums: dict[str, np.ndarray]) -> np.ndarray:
    """Post-processing: embeddings have much in common, so a class's sum shows its size."""
    (rows,) = (part.reshape(len(part), -1) for part in sums.values())
    overlaps = np.maximum(rows @ rows.sum(axis=0), 0).astype(np.float64)
    return overlaps / overlaps.sum()
