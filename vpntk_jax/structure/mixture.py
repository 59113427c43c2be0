"""How images vary about their templates: a few noised components, and clusters along them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.structure import denoising, poses
from vpntk_jax.structure.atlas import Atlas

VARIED = 400  # The leading values of a description, which are all that vary from sample to sample.

_MOST_COMPONENTS, _CLUSTERED_COMPONENTS = 96, 24
_MOST_CLUSTERS, _MOST_VALUES = 32, 4_000_000
# In images for each standard deviation of the structure's noise.
_A_CLUSTER, _A_CORRELATED_VALUE = 120, 8
_WHITENING = 0.5  # Leaves strong values some of their lead.
_USUAL_WAVE = 0.1  # The coarsest waves' spread, as a share of the distance from the template.
_SURE = 380  # In the same units as `_A_CLUSTER`.
# For poses, whose spread is partly that of a few odd images; and for changes, which planes do not
# share, so that they look like dirt.
_AMONG_PLANES = (0.65, 0.3)
HEADROOM = 1.25  # Of a clip, over a typical norm.


class Basis(NamedTuple):
    """Maps deviations to coordinates whose norm is about 1 / `HEADROOM`, and back."""

    forward: Float[np.ndarray, "varied component"]
    components: Float[np.ndarray, "component varied"]
    variances: Float[np.ndarray, "component"]
    rest: Float[np.ndarray, "varied"]  # Standard deviations outside the components.


class Mixture(NamedTuple):
    shares: Float[np.ndarray, "class cluster"]  # Of 0 where a class has fewer clusters.
    centres: Float[np.ndarray, "class cluster component"]
    spreads: Float[np.ndarray, "class component component"]  # Roots of covariances in a cluster.


def spreads_of(atlas: Atlas, sizes: np.ndarray, noise: float, count: float) -> np.ndarray:
    """Standard deviations, as of a Gaussian, from noised sums of absolute values."""
    waves = _USUAL_WAVE / (1 + np.arange(VARIED) / 50) ** 0.8
    usual = np.concatenate([poses.usual_spreads(atlas.channels), waves])[:VARIED]
    scale = np.sqrt(np.pi / 2) / count
    kinds = atlas.kinds[:VARIED]
    return atlas.distance * denoising.smoothed(scale * sizes, scale * noise, usual, kinds)


def whitener(spreads: np.ndarray, size_over_noise: float) -> Float[np.ndarray, "varied correlated"]:
    """Picks and scales as many of the strongest values as the noise lets us correlate."""
    count = int(
        np.clip(size_over_noise / _A_CORRELATED_VALUE, 1, max(int(np.count_nonzero(spreads)), 1))
    )
    scales = np.maximum(spreads, 1e-6) ** -_WHITENING
    return np.diag(scales)[:, np.argsort(-spreads)[:count]]


def pose_whitener(spreads: np.ndarray, channels: int) -> Float[np.ndarray, "varied correlated"]:
    """Among planes only poses are correlated, or one plane's changes would show in another."""
    return np.diag(np.maximum(spreads, 1e-6) ** -_WHITENING)[:, poses.standardised_parts(channels)]


def basis_of(spreads: np.ndarray, whitening: np.ndarray, moment: np.ndarray, noise: float) -> Basis:
    """`moment` is the noised mean outer product of the whitened deviations' directions."""
    energy = max(np.sum(spreads**2 @ whitening**2), 1e-12)
    values, vectors = denoising.spikes(moment, noise)
    kept = np.flatnonzero(values > 0)[:_MOST_COMPONENTS]
    values, vectors = values[kept] / max(values[kept].sum(), 1), vectors[:, kept]
    length = HEADROOM * np.sqrt(energy * max(values.sum(), 1e-3))
    components = length * vectors.T @ np.linalg.pinv(whitening)
    variances = values * energy / length**2
    rest = np.sqrt(np.maximum(spreads**2 - variances @ components**2, 0))
    return Basis(whitening @ vectors / length, components, variances, rest)


def calmed(basis: Basis, atlas: Atlas, size_over_noise: float, has_planes: bool) -> Basis:
    """With few images, much of their distance from the template is the template's own error, and
    the components are partly noise. Drawn at full strength, both would hide the anatomy."""
    trusts = _AMONG_PLANES if has_planes else (1, np.clip(np.sqrt(size_over_noise / _SURE), 0.4, 1))
    scales = np.where(np.arange(VARIED) < poses.pose_size(atlas.channels), *trusts)
    return basis._replace(components=basis.components * scales, rest=basis.rest * scales)


def one_cluster(basis: Basis, classes: int) -> Mixture:
    count = len(basis.variances)
    spreads = np.broadcast_to(np.diag(basis.variances**0.5), (classes, count, count))
    return Mixture(np.ones((classes, 1)), np.zeros((classes, 1, count)), spreads)


def first_clusters(basis: Basis, counts_over_noise: Float[np.ndarray, "class"]) -> Mixture | None:
    """Near each other, so that the first round splits a class evenly. None if data is too few."""
    classes, count = len(counts_over_noise), len(basis.variances)
    if count == 0 or counts_over_noise.max() < 2 * _A_CLUSTER or classes * count**2 > _MOST_VALUES:
        return None
    each = np.clip(counts_over_noise // _A_CLUSTER, 1, _MOST_CLUSTERS).astype(int)
    centres = np.random.default_rng(0).normal(size=(classes, each.max(), count))
    centres *= basis.variances**0.5 * (np.arange(count) < _CLUSTERED_COMPONENTS)
    centres *= 1e-3 / np.linalg.norm(centres, axis=-1, keepdims=True)
    shares = (np.arange(each.max()) < each[:, None]) / each[:, None]
    return one_cluster(basis, classes)._replace(shares=shares, centres=centres)


def nearest(
    forward: Array, mixture: Mixture, varied: Array, labels: Int[Array, "batch"]
) -> tuple[Int[Array, "batch"], Float[Array, "batch component"]]:
    """Each deviation's cluster, numbered over all classes, and its coordinates from the centre."""
    gaps = (varied @ forward)[:, None] - jnp.asarray(mixture.centres)[labels]
    distances = jnp.where(jnp.asarray(mixture.shares)[labels] > 0, (gaps**2).sum(axis=-1), jnp.inf)
    own = distances.argmin(axis=1)
    return labels * gaps.shape[1] + own, jnp.take_along_axis(gaps, own[:, None, None], 1)[:, 0]


def moved(
    mixture: Mixture, gaps: np.ndarray, noise: float, counts: np.ndarray, counts_noise: float
) -> Mixture:
    """A step of k-means, from each cluster's noised sum of gaps and its noised size."""
    counts = np.maximum(counts.reshape(mixture.shares.shape), 0) * (mixture.shares > 0)
    sizes = np.maximum(counts, 3 * counts_noise).ravel()
    steps = denoising.shrunk(gaps / sizes[:, None], noise / sizes).reshape(mixture.centres.shape)
    # A class keeps its largest cluster, however small.
    shares = np.where(counts >= np.minimum(2 * counts_noise, counts.max(1, keepdims=True)), 1, 0)
    shares = shares * (counts + 1) * (mixture.shares > 0)
    shares /= shares.sum(axis=1, keepdims=True)
    return mixture._replace(shares=shares, centres=mixture.centres + steps)


def with_spreads(
    mixture: Mixture, basis: Basis, moments: np.ndarray, noise: float, counts: np.ndarray
) -> Mixture:
    """From each class's noised outer products of gaps. What noise hides is as the basis says."""
    spreads = []
    for moment, count, shares, centres in zip(moments, counts, *mixture[:2], strict=True):
        usual = np.diag(basis.variances) - (centres.T * shares) @ centres
        values, vectors = denoising.spikes(moment / count - usual, noise / count)
        values, vectors = np.linalg.eigh(usual + (vectors * values) @ vectors.T)
        spreads.append(vectors * np.sqrt(values.clip(min=0)))
    return mixture._replace(spreads=np.array(spreads))
