"""The paper's remedies: mean subtraction, PCA and class weights, from noised or public values."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float

from vpntk_jax.privacy.accountant import Accountant
from vpntk_jax.privacy.clipping import Factors, as_factors
from vpntk_jax.privacy.sums import Noised, Query, noised_sums

Features = Float[np.ndarray, "example feature"]

_CHUNK_SIZE = 4096
# The constant feature that gives the head a bias. Stored classifiers assume this value.
_BIAS_INPUT = 0.1
# A noised count is believed down to this many of its standard deviations.
_SMALLEST_COUNT = 3.0
# Weights cannot pass 1, so a tiny class would otherwise silence all the others.
_SMALLEST_WEIGHT = 0.02


class Preprocessing(NamedTuple):
    centre: Float[np.ndarray, "feature"]
    basis: Float[np.ndarray, "feature component"] | None = None

    def apply(self, features: Features) -> Float[np.ndarray, "example input"]:
        """Unit norm, centring, projection, unit norm again, and a constant. Row by row."""
        starts = range(0, len(features), _CHUNK_SIZE)
        return np.concatenate([self._inputs(features[i : i + _CHUNK_SIZE]) for i in starts])

    def _inputs(self, features: Features) -> np.ndarray:
        rows = unit_rows(features) - self.centre
        rows = unit_rows(rows if self.basis is None else rows @ self.basis)
        return np.pad(rows.astype(np.float32), [(0, 0), (0, 1)], constant_values=_BIAS_INPUT)


def unit_rows(features: Features) -> Features:
    """In float64. A row that is zero or not finite becomes zero."""
    rows = features.astype(np.float64)
    with np.errstate(all="ignore"):
        return np.nan_to_num(rows / np.linalg.norm(rows, axis=1, keepdims=True), posinf=0, neginf=0)


def noised_counts(accountant: Accountant, share: float, labels: np.ndarray, classes: int) -> Noised:
    query = Query(share=share, shape=(), classes=classes)
    return _noised(accountant, "counts", query, np.ones((len(labels), 1)), labels, as_factors)


def believed_counts(counts: Noised) -> Float[np.ndarray, "class"]:
    return np.maximum(counts.value, max(1, _SMALLEST_COUNT * counts.noise_stddev))


def class_weights(counts: Noised) -> Float[np.ndarray, "class"]:
    """Inversely proportional to the counts, with the largest weight 1."""
    sizes = believed_counts(counts)
    return np.maximum(sizes.min() / sizes, _SMALLEST_WEIGHT)


def noised_centre(
    accountant: Accountant,
    share: float,
    features: Features,
    labels: np.ndarray,
    weights: Float[np.ndarray, "class"],
    weighted_size: float,
) -> Float[np.ndarray, "feature"]:
    """The weighted mean of the unit-norm features, shrunk as far as it is noise."""
    query = Query(share=share, shape=features.shape[1:])
    rows = np.arange(len(labels))

    def weighted(rows: np.ndarray) -> Factors:
        return as_factors(unit_rows(features[rows]) * weights[labels[rows], None])

    total, noise_stddev = _noised(accountant, "mean", query, rows, labels, weighted)
    mean = total * max(0, 1 - noise_stddev**2 / np.mean(total**2)) / weighted_size
    return mean / max(1, np.linalg.norm(mean))


def noised_basis(
    accountant: Accountant,
    share: float,
    features: Features,
    labels: np.ndarray,
    centre: np.ndarray,
    components: int,
) -> Float[np.ndarray, "feature component"]:
    """Private PCA: the top eigenvectors of the noised sum of x xᵀ over unit-norm rows."""

    def outer(chunk: Features) -> Factors:
        rows = unit_rows(unit_rows(chunk) - centre)[:, None]
        return Factors(rows, rows)

    query = Query(share=share, shape=(features.shape[1],) * 2)
    moment = _noised(accountant, "second_moment", query, features, labels, outer).value
    return _top_eigenvectors(moment + moment.T, components)


def public_basis(features: Features, components: int) -> Float[np.ndarray, "feature component"]:
    rows = unit_rows(features)
    rows -= rows.mean(axis=0)
    if len(rows) >= rows.shape[1]:
        return _top_eigenvectors(rows.T @ rows, components)
    return unit_rows(
        _top_eigenvectors(rows @ rows.T, components).T @ rows
    ).T  # The smaller problem.


def _top_eigenvectors(matrix: np.ndarray, count: int) -> np.ndarray:
    return scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))[1]


def _noised(
    accountant: Accountant,
    name: str,
    query: Query,
    rows: np.ndarray,
    labels: np.ndarray,
    contribution: Callable[[np.ndarray], Factors],
) -> Noised:
    def chunks() -> Iterator[tuple[np.ndarray, dict[str, Factors]]]:
        for start in range(0, len(labels), _CHUNK_SIZE):
            part = slice(start, start + _CHUNK_SIZE)
            yield labels[part], {name: contribution(rows[part])}

    return noised_sums(accountant, {name: query}, chunks())[name]
