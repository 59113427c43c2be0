"""From an example's features to a head's inputs, and its distance from the training data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, Bool, Float

from vpntk_jax.disk import storage

Features = Float[np.ndarray, "example feature"]

# The constant input that gives the head a bias. Stored classifiers assume this value.
BIAS_INPUT = 0.1
# A shorter row is not scaled up to norm 1: it may be all rounding error, which depends on the
# row's place in a batch.
SHORTEST_ROW = 1e-4

_CHUNK_SIZE = 512


class Preprocessing(NamedTuple):
    """Unit norm, centring, rescaling and projection, in that order. All public or noised."""

    centre: Float[np.ndarray, "feature"]
    basis: Float[np.ndarray, "feature component"] | None = None  # Orthonormal.
    scale: Float[np.ndarray, "feature"] | None = None
    limit: float | None = None  # The distance past which a row is unlike the training data.
    # A noisy centre is shrunk, and so is too far from the data to measure distances from. They are
    # taken from the noised mean itself, which lies this far on, less most of its noise's square.
    remainder: Float[np.ndarray, "output"] | None = None
    blur: float | None = None
    spreads: Bool[np.ndarray, "feature"] | None = None  # A prior marks those of its descriptor.

    @property
    def parts(self) -> tuple["Preprocessing", ...]:
        return (self,)

    @property
    def outputs(self) -> int:
        return len(self.centre) if self.basis is None else self.basis.shape[1]

    def rows(self, features: Features) -> Float[np.ndarray, "example output"]:
        """In float64."""
        return self._from_unit(unit_rows(features))

    def compiled_rows(self, features: Array) -> Float[Array, "example output"]:
        """The same in JAX and float32."""
        return self._from_unit(_compiled_unit(features.astype(jnp.float32), 1e-15))

    def distances(self, rows: Any, xp: Any = np) -> Any:
        """Of `rows` from the training data's mean. `xp` is NumPy, or JAX's."""
        rows = rows if self.remainder is None else rows - self.remainder
        squares = (rows**2).sum(axis=1) - (0 if self.blur is None else self.blur)
        return xp.sqrt(xp.maximum(squares, SHORTEST_ROW**2))

    def apply(self, features: Features) -> Float[np.ndarray, "example input"]:
        return inputs_of(self, features)

    def moved(self, step: Float[np.ndarray, "output"]) -> "Preprocessing":
        """With the centre at which every row is `step` less."""
        step = step if self.basis is None else self.basis @ step
        return self._replace(centre=self.centre + step * (1 if self.scale is None else self.scale))

    def _from_unit(self, rows: Any) -> Any:
        rows = rows - self.centre
        rows = rows if self.scale is None else rows / self.scale
        return rows if self.basis is None else rows @ self.basis


class Joined(NamedTuple):
    """Several sites' preprocessing of the same features, whose inputs stand side by side."""

    parts: tuple[Preprocessing, ...]


def inputs_of(
    prepare: Preprocessing | Joined, features: Features
) -> Float[np.ndarray, "example input"]:
    """Each part's rows at unit norm, and then the constant."""

    def inputs(chunk: Features) -> np.ndarray:
        rows = np.hstack([directions(part.rows(chunk)) for part in prepare.parts])
        return np.pad(rows.astype(np.float32), [(0, 0), (0, 1)], constant_values=BIAS_INPUT)

    return np.concatenate(list(map(inputs, chunks(features))))


def compiled_inputs(prepare: Preprocessing | Joined, features: Array) -> Array:
    """`inputs_of` in JAX and float32."""
    rows = [_compiled_unit(part.compiled_rows(features), SHORTEST_ROW) for part in prepare.parts]
    return jnp.pad(jnp.concatenate(rows, axis=1), [(0, 0), (0, 1)], constant_values=BIAS_INPUT)


def chunks(features: Features) -> list[Features]:
    """Views, so that no copy in float64 is ever made of all."""
    return np.split(features, range(_CHUNK_SIZE, len(features), _CHUNK_SIZE))


def directions(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), SHORTEST_ROW)


def unit_rows(features: Features) -> Features:
    """In float64. A row that is zero or not finite becomes zero."""
    rows = features.astype(np.float64)
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        rows /= lengths
    rows[~((lengths > 0) & (lengths < np.inf))[:, 0]] = 0
    return rows


def public_basis(rows: Features, components: int) -> Float[np.ndarray, "feature component"]:
    """The principal components."""
    rows = rows - rows.mean(axis=0)
    if len(rows) >= rows.shape[1]:
        return top_eigenvectors(rows.T @ rows, components)
    by_example = top_eigenvectors(rows @ rows.T, components)  # The smaller problem.
    return unit_rows(by_example.T @ rows).T


def random_basis(width: int, components: int) -> Float[np.ndarray, "feature component"]:
    """Adds the features up in groups, with random signs, which keeps distances nearly in scale."""
    random, basis = np.random.default_rng(0), np.zeros((width, components), np.float32)
    basis[random.permutation(width), np.arange(width) % components] = random.choice([-1, 1], width)
    return basis / np.linalg.norm(basis, axis=0)


def top_eigenvectors(matrix: np.ndarray, count: int) -> np.ndarray:
    return scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))[1]


def to_arrays(prepare: Preprocessing | Joined) -> dict[str, Any]:
    if isinstance(prepare, Preprocessing):
        return {name: value for name, value in prepare._asdict().items() if value is not None}
    sites = (storage.in_section(f"site{i}", to_arrays(p)) for i, p in enumerate(prepare.parts))
    return {name: value for site in sites for name, value in site.items()}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Preprocessing | Joined:
    def part(own: Mapping[str, np.ndarray]) -> Preprocessing:
        limit, blur = (float(own[name]) if name in own else None for name in ("limit", "blur"))
        basis, scale, remainder = map(own.get, ("basis", "scale", "remainder"))
        return Preprocessing(own["centre"], basis, scale, limit, remainder, blur)

    if "centre" in arrays:
        return part(arrays)
    sites = sum(name.endswith("/centre") for name in arrays)
    return Joined(tuple(part(storage.section(arrays, f"site{i}")) for i in range(sites)))


def _compiled_unit(rows: Array, shortest: float) -> Array:
    return rows * jax.lax.rsqrt(jnp.maximum((rows**2).sum(axis=1, keepdims=True), shortest**2))
