"""How close features are to neural collapse. Nothing here is private."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from vpntk_jax.classifier.preprocessing import Features
from vpntk_jax.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Collapse:
    """Measured after centring on the mean of the class means and scaling those to norm 1."""

    betas: Float[np.ndarray, "example"]  # The ℓ∞ distance from the class's corner of the ETF.
    square_shift: float  # The median square ℓ2 distance; β²p is an upper bound on it.
    offset: float  # The norm of the centre that was subtracted.
    within_class_variation: float  # NC1: tr(Σ_within Σ_between⁺) / K.
    norm_variation: float  # NC2: the class means' norms, standard deviation over mean.
    angle_deviation: float  # NC2: the mean of |cosine + 1/(K − 1)| between class means.
    cosines: Float[np.ndarray, "class class"]


def measure_collapse(features: Features, labels: Int[np.ndarray, "example"]) -> Collapse:
    """`labels` must hold every class from 0 up."""
    means = class_means(features, labels)
    classes, centre = len(means), means.mean(axis=0)
    lengths = np.linalg.norm(means - centre, axis=1)
    if not lengths.min() > 0:
        raise InputError("the features do not tell the classes apart: their means coincide")
    features, means = (features - centre) / lengths.mean(), (means - centre) / lengths.mean()
    shifts = features - nearest_etf(means)[labels]
    whitened = (features - means[labels]) @ np.linalg.pinv(means, rcond=1e-8)
    directions = means / np.linalg.norm(means, axis=1, keepdims=True)
    cosines = directions @ directions.T
    return Collapse(
        betas=np.abs(shifts).max(axis=1),
        square_shift=float(np.median((shifts**2).sum(axis=1))),
        offset=float(np.linalg.norm(centre) / lengths.mean()),
        within_class_variation=float((whitened**2).sum(axis=1).mean()),
        norm_variation=float(lengths.std() / lengths.mean()),
        angle_deviation=float(
            np.abs(cosines[np.triu_indices(classes, 1)] + 1 / (classes - 1)).mean()
        ),
        cosines=cosines,
    )


def class_means(
    features: Features, labels: Int[np.ndarray, "example"]
) -> Float[np.ndarray, "class feature"]:
    return np.stack([features[labels == c].mean(0, np.float64) for c in range(labels.max() + 1)])


def nearest_etf(means: Float[np.ndarray, "class feature"]) -> Float[np.ndarray, "class feature"]:
    """The unit simplex ETF closest to centred `means` in Frobenius norm (Procrustes)."""
    classes, dimension = means.shape
    if dimension < classes - 1:
        raise InputError(
            f"{classes} classes need {classes - 1} features for an ETF, not {dimension}"
        )
    # An orthonormal basis of the vectors that sum to zero; its rows are a simplex.
    simplex = np.linalg.svd(np.eye(classes) - 1 / classes)[0][:, :-1]
    left, _, right = np.linalg.svd(simplex.T @ means, full_matrices=False)
    return (classes / (classes - 1)) ** 0.5 * simplex @ left @ right
