"""Codes: a few numbers that say what an image shows, and a mixture to draw new ones from.

A code is an image's palette; its descriptor's distance from the centre of all; and that descriptor
along a few directions, which tell the classes apart or along which images vary most.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from vpntk_jax.classifier.preprocessing import SHORTEST_ROW, Preprocessing, compiled_inputs
from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.models.layers import Maps
from vpntk_jax.structure import cosines
from vpntk_jax.structure.mixture import HEADROOM, Basis, Mixture

# Stored codes assume these.
_CHROMA_GAIN = 3.0  # Hue varies far less than brightness, and would be lost in the same noise.
_DISTANCE_GAIN = 0.25
_MIDDLE = 4  # The palette's centre is this part of the image's side.
_RINGS = (0.1, 0.16, 0.24, 0.36)  # Their edges, from the centre, in sides of the image.
_FARTHEST = 2.0  # In standard deviations. A Gaussian's tails are colours that no stain gives.

SUMS = "codes/descriptors/sums"  # The mechanism of `Coding.sums`.
CLIP = 2.0  # Of `values_of`.
PROBES = 32
_DIRECTIONS = 23
_MOST_TELLING = 9
_SMALLEST_VARIANCE = 0.03  # Of a value's variance over all classes.


class Codes(NamedTuple):
    """Each value of a code has mean 0 and variance 1 over all images."""

    directions: Float[Array, "feature direction"]
    centre: Float[Array, "value"]
    scale: Float[Array, "value"]
    shares: Float[Array, "group cluster"]
    centres: Float[Array, "group cluster value"]
    spreads: Float[Array, "group value value"]  # Roots of covariances in a cluster.
    by_plane: Bool[ArrayLike, ""] = np.array(False)  # The clusters are the structure's planes.


class Coding(NamedTuple):
    """All that a release holds for a painter."""

    backbone: BackboneIdentity  # Of the descriptors. It and the next are the labeller's, if any.
    preprocessing: Preprocessing
    sums: Float[np.ndarray, "group feature"]  # Of `standardised` descriptors.
    codes: Codes
    turnable: bool  # See `turns`.


def standardised(prepare: Preprocessing, descriptors: Array) -> Float[Array, "batch feature"]:
    """At unit norm, as the labeller's head sees them."""
    return compiled_inputs(prepare, descriptors)[:, :-1]


def palette(images: Maps) -> Float[Array, "batch colour"]:
    """Brightness and hue: their means, their means at the centre, and their spreads. Then
    brightness in rings, which tells how large a cell or a lesion is."""
    _, side, _, channels = images.shape
    gains = np.where(np.arange(channels) > 0, _CHROMA_GAIN, 1) / channels**0.5
    # Not a matrix product, whose last rows a CPU rounds otherwise.
    mixes = (cosines.cosine_basis(channels).T * gains).astype(np.float32)
    planes = images.transpose(0, 3, 1, 2)
    colours = sum(planes[:, None, c] * mixes[c, :, None, None] for c in range(channels))
    middle = slice((side - side // _MIDDLE) // 2, (side + side // _MIDDLE) // 2)
    spreads = jnp.sqrt(jnp.var(colours, axis=(2, 3)) + 1e-6)
    means = (jnp.mean(part, axis=(2, 3)) for part in (colours, colours[..., middle, middle]))  # type: ignore[index]
    places = ((np.arange(side) + 0.5) / side - 0.5) ** 2
    ring = np.digitize(np.sqrt(places[:, None] + places), _RINGS)
    masks = ((ring == number).astype(np.float32) for number in range(1, len(_RINGS)))
    brightness = jnp.asarray(colours)[:, :1]
    rings = (jnp.sum(brightness * (mask / mask.sum()), axis=(2, 3)) for mask in masks)
    return jnp.hstack([*means, spreads, *rings])


def values_of(
    prepare: Preprocessing, directions: Array, descriptors: Array, palettes: Array
) -> Float[Array, "batch value"]:
    """A code before its centre and scale. The value after the directions' is the distance."""
    squares = jnp.sum(prepare.compiled_rows(descriptors) ** 2, axis=1, keepdims=True)
    distances = _DISTANCE_GAIN * jnp.log(squares + SHORTEST_ROW**2) / 2
    return jnp.hstack([standardised(prepare, descriptors) @ directions, distances, palettes])


def code_of(codes: Codes, prepare: Preprocessing, descriptors: Array, images: Maps) -> Array:
    found = values_of(prepare, codes.directions, descriptors, palette(images))
    return (found[:, : len(codes.scale)] - codes.centre) / codes.scale  # Some codes have no rings.


def too_far(codes: Codes, gaps: Float[Array, "batch value"]) -> Float[Array, "batch"]:
    """The logarithm of the factor by which an image lies further out than its code says."""
    place = codes.directions.shape[1]
    return jax.nn.relu(gaps[:, place]) * codes.scale[place] / _DISTANCE_GAIN


def draw_codes(
    codes: Codes, key: Array, labels: Int[Array, "batch"], planes: Int[Array, "batch"] | None = None
) -> Float[Array, "batch value"]:
    """`planes` are those of the layouts that the codes go with."""
    cluster_key, noise_key = jax.random.split(key)
    clusters = jax.random.categorical(cluster_key, jnp.log(codes.shares[labels]))
    clusters = clusters if planes is None else jnp.where(codes.by_plane, planes, clusters)
    noise = jax.random.normal(noise_key, (len(labels), len(codes.scale)))
    within = jnp.einsum("bij,bj->bi", codes.spreads[labels], noise.clip(-_FARTHEST, _FARTHEST))
    return codes.centres[labels, clusters] + within


def telling_count(groups: int) -> int:
    """This many directions come first from the labeller, and as many from the groups' means."""
    return min(groups - 1, _MOST_TELLING)


def telling_directions(
    weights: Float[np.ndarray, "class feature"], sums: np.ndarray, counts: np.ndarray
) -> Float[np.ndarray, "feature direction"]:
    """Orthonormal: what the labeller looks at, then how the groups' noised sums differ."""
    if len(weights) > 1:  # A softmax ignores what all of its classes share.
        weights = weights - weights.mean(axis=0)
    gaps = sums - np.outer(counts, sums.sum(axis=0)) / counts.sum()
    most = telling_count(len(counts))
    return np.linalg.qr(np.hstack([_leading(rows.T, most) for rows in (weights, gaps)]))[0]


def probes(telling: np.ndarray) -> Float[np.ndarray, "feature probe"]:
    """Random directions across `telling`, from which one power step finds the strongest."""
    return _across(telling, np.random.default_rng(0).normal(size=(len(telling), PROBES)))


def all_directions(telling: np.ndarray, products: np.ndarray) -> np.ndarray:
    """`products` is the noised sum of each descriptor times its direction among the probes."""
    varying = _leading(_across(telling, products), _DIRECTIONS - telling.shape[1])
    return np.hstack([telling, varying])


def basis_of(moment: Float[np.ndarray, "value value"], noise: float) -> Basis:
    """The axes along which codes vary within their groups, from their noised covariance.

    Correlations are shrunk as far as they are noise.
    """
    moment, own = (moment + moment.T) / 2, np.eye(len(moment), dtype=bool)
    trust = max(0, 1 - noise**2 / 2 / np.mean(moment[~own] ** 2))
    values, vectors = np.linalg.eigh(np.where(own, moment.clip(max=1), trust * moment))
    values, vectors = values[::-1].clip(min=_SMALLEST_VARIANCE), vectors[:, ::-1]
    length = HEADROOM * np.sqrt(values.sum())
    return Basis(vectors / length, vectors.T * length, values / length**2, np.zeros(len(values)))


def codes_of(
    directions: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    means: Float[np.ndarray, "group value"],
    basis: Basis,
    mixture: Mixture,
    by_plane: bool,
) -> Codes:
    centres = means[:, None] + mixture.centres @ basis.components
    parts = directions, centre, scale, mixture.shares, centres, basis.components.T @ mixture.spreads
    arrays = [*(np.asarray(part, np.float32) for part in parts), np.array(by_plane)]
    return Codes(*map(jnp.asarray, arrays))


def _leading(columns: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.svd(columns, full_matrices=False)[0][:, :count]


def _across(orthonormal: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return columns - orthonormal @ (orthonormal.T @ columns)
