"""Whether an image is unlike the training data: its distance from their noised centre.

The logarithm of that distance is near enough to normal. Its mean and spread can be noised far more
cheaply than its 99th percentile, which rests on a hundredth of the data.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vpntk_jax.classifier.preprocessing import Features, Joined, Preprocessing, chunks
from vpntk_jax.privacy.report import Noised

REACH = 0.5  # Logarithms count up to this far from the usual one.
CLIP = REACH * 1.25**0.5  # Of `moments`.

_STDDEVS = 2.75  # Real tails are heavier than a normal's, so this marks about one in a hundred.
_NARROWEST = 0.03


def novelty(prepare: Preprocessing | Joined, features: Features) -> np.ndarray | None:
    """Each example's distance over the limit, at the nearest site: past 1 it is unfamiliar.

    None for a head that has no limit.
    """
    if not has_limit(prepare):
        return None
    each = ([(part, part.rows(x)) for part in prepare.parts] for x in chunks(features))
    return np.concatenate([_nearest(np, sites) for sites in each])


def compiled_novelty(prepare: Preprocessing | Joined, features: Array) -> Float[Array, "example"]:
    return _nearest(jnp, [(part, part.compiled_rows(features)) for part in prepare.parts])


def has_limit(prepare: Preprocessing | Joined) -> bool:
    return all(part.limit is not None for part in prepare.parts)


def moments(logs: Float[np.ndarray, "example"]) -> Float[np.ndarray, "example 2"]:
    """Of each log distance from the usual one: itself and its size, both centred on their range."""
    logs = logs.clip(-REACH, REACH)
    return np.column_stack([logs, np.abs(logs) - REACH / 2])


def limit_from(usual: float, sums: Noised, size: float) -> float:
    """From the noised sum of `moments`. Noise widens it, so that false marks stay rare."""
    mean, absolute = (sums.value / size + [0, REACH / 2]).clip([-REACH, 0], REACH)
    # For a normal, E|x|² is near mean² + 2/π × variance.
    stddev = max(np.pi / 2 * (absolute**2 - mean**2), _NARROWEST**2) ** 0.5
    doubt = min(sums.noise_stddev / size, REACH) * np.hypot(1, _STDDEVS * (np.pi / 2) ** 0.5)
    return float(usual * np.exp(mean + _STDDEVS * stddev + 1.5 * doubt))


def _nearest(xp: Any, sites: list[tuple[Any, Any]]) -> Any:
    return xp.stack([part.distances(rows, xp) / part.limit for part, rows in sites]).min(axis=0)
