"""A linear head on frozen features, with the preprocessing that it was trained behind."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.special
from jaxtyping import Array, Float

Features = Float[np.ndarray, "example feature"]
_CHUNK_SIZE = 512
# The constant feature that gives the head a bias. Stored classifiers assume this value.
BIAS_INPUT = 0.1


class Preprocessing(NamedTuple):
    centre: Float[np.ndarray, "feature"]
    basis: Float[np.ndarray, "feature component"] | None = None

    def apply(self, features: Features) -> Float[np.ndarray, "example input"]:
        """Unit norm, centring, projection, unit norm again, and a constant. Row by row."""
        starts = range(0, max(len(features), 1), _CHUNK_SIZE)
        return np.concatenate([self._inputs(features[i : i + _CHUNK_SIZE]) for i in starts])

    def _inputs(self, features: Features) -> np.ndarray:
        rows = unit_rows(features) - self.centre
        rows = unit_rows(rows if self.basis is None else rows @ self.basis)
        return np.pad(rows.astype(np.float32), [(0, 0), (0, 1)], constant_values=BIAS_INPUT)


def compiled_inputs(prepare: Preprocessing, features: Array) -> Array:
    """`Preprocessing.apply` in JAX and float32, for rows that are too many to copy."""

    def unit(rows: Array) -> Array:
        return rows * jax.lax.rsqrt((rows**2).sum(axis=1, keepdims=True) + 1e-30)

    rows = unit(features.astype(jnp.float32)) - prepare.centre
    rows = unit(rows if prepare.basis is None else rows @ prepare.basis)
    return jnp.pad(rows, [(0, 0), (0, 1)], constant_values=BIAS_INPUT)


def unit_rows(features: Features) -> Features:
    """In float64. A row that is zero or not finite becomes zero."""
    rows = features.astype(np.float64)
    with np.errstate(all="ignore"):
        return np.nan_to_num(rows / np.linalg.norm(rows, axis=1, keepdims=True), posinf=0, neginf=0)


def public_basis(features: Features, components: int) -> Float[np.ndarray, "feature component"]:
    rows = unit_rows(features)
    rows -= rows.mean(axis=0)
    if len(rows) >= rows.shape[1]:
        return top_eigenvectors(rows.T @ rows, components)
    by_example = top_eigenvectors(rows @ rows.T, components)  # The smaller problem.
    return unit_rows(by_example.T @ rows).T


def top_eigenvectors(matrix: np.ndarray, count: int) -> np.ndarray:
    return scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))[1]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Remedies:
    centre: bool = True
    pca: int | None = None  # The number of components.
    reweight: bool = False


class Head(NamedTuple):
    preprocessing: Preprocessing
    weights: Float[np.ndarray, "class input"]
    counts: Float[np.ndarray, "class"]  # Noised.
    # Only with several labels an image, where the counts do not add up to it. Noised.
    size: float | None = None

    @property
    def multi_label(self) -> bool:
        return self.size is not None

    def shifted(self, offsets: Float[np.ndarray, "class"]) -> "Head":
        """With `offsets` added to the logits."""
        weights = self.weights.copy()
        weights[:, -1] += offsets / BIAS_INPUT
        return self._replace(weights=weights)

    def logits(self, features: Features) -> Float[np.ndarray, "example class"]:
        return self.preprocessing.apply(features) @ self.weights.T

    def probabilities(self, features: Features) -> Float[np.ndarray, "example class"]:
        return np.exp(self.log_probabilities(features))

    def log_probabilities(self, features: Features) -> Float[np.ndarray, "example class"]:
        """Of a softmax, or with several labels an image, of one sigmoid for each."""
        logits = self.logits(features)
        if self.multi_label:
            return scipy.special.log_expit(logits)
        return scipy.special.log_softmax(logits, axis=1)

    def to_arrays(self) -> dict[str, Any]:
        arrays = self._asdict() | self.preprocessing._asdict() | {"preprocessing": None}
        return {name: value for name, value in arrays.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Head":
        preprocessing = Preprocessing(arrays["centre"], arrays.get("basis"))
        size = float(arrays["size"]) if "size" in arrays else None
        return cls(preprocessing, arrays["weights"], arrays["counts"], size)
