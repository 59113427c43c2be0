"""Distances between two sets of features."""

import numpy as np
import scipy.linalg
import sklearn.metrics
from jaxtyping import Float

Features = Float[np.ndarray, "example feature"]

_NEIGHBOURS = 3


def frechet_distance(one: Features, other: Features) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2 (Σ₁Σ₂)^½), between the Gaussians that fit the sets.

    With Σ = RᵀR, the trace of that root is the sum of the singular values of R₁R₂ᵀ.
    """
    means = [part.mean(axis=0, dtype=np.float64) for part in (one, other)]
    first, second = (
        scipy.linalg.qr((part - mean) / (len(part) - 1) ** 0.5, mode="raw")[1]
        for part, mean in zip((one, other), means, strict=True)
    )
    spreads = (
        np.sum(first**2) + np.sum(second**2) - 2 * scipy.linalg.svdvals(first @ second.T).sum()
    )
    return float(max(np.sum((means[0] - means[1]) ** 2) + spreads, 0))


def precision_and_recall(synthetic: Features, real: Features) -> tuple[float, float]:
    """The share of each set that lies within some member of the other's distance to its third
    neighbour (Kynkäänniemi et al., arXiv 1904.06991)."""

    def covered(points: Features, centres: Features) -> float:
        among = np.sort(sklearn.metrics.euclidean_distances(centres), axis=1)
        radii = among[:, min(_NEIGHBOURS, len(centres) - 1)]
        return float((sklearn.metrics.euclidean_distances(points, centres) <= radii).any(1).mean())

    return covered(synthetic, real), covered(real, synthetic)
