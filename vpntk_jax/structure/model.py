"""A released structure, and the blurred images that are drawn from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.models.layers import Maps
from vpntk_jax.structure import cosines, poses
from vpntk_jax.structure.atlas import Atlas
from vpntk_jax.structure.mixture import Basis, Mixture

# Stored refiners assume these.
_BLOTCHES = 70  # Past this coefficient, changes that no component explains look like dirt.
_BLEND = 0.5


class Structure(NamedTuple):
    """An image is its class's template, changed and posed. Its pose and its change, in coarse
    coefficients, make one vector, which is drawn from a mixture of Gaussians."""

    templates: Float[Array, "class side side channel"]
    poses: Float[Array, "class pose"]
    distance: Float[Array, ""]  # Of a typical image from its template, in coefficients.
    components: Float[Array, "component varied"]
    rest: Float[Array, "varied"]
    shares: Float[Array, "class cluster"]
    centres: Float[Array, "class cluster component"]
    spreads: Float[Array, "class component component"]


class Layout(NamedTuple):
    explained: float  # See `survey.Survey`.
    structure: Structure | None  # None where that was too little.


def structure_of(atlas: Atlas, basis: Basis, mixture: Mixture) -> Structure:
    mean_poses = atlas.means[:, : poses.pose_size(atlas.channels)]
    parts = atlas.templates, mean_poses, atlas.distance, basis.components, basis.rest, *mixture
    return Structure(*(jnp.asarray(np.asarray(part, np.float32)) for part in parts))


def draw_layouts(
    structure: Structure, key: Array, labels: Int[Array, "batch"]
) -> tuple[Maps, poses.Places]:
    """Blurred images of these classes, and where each pixel lies in its template."""
    keys, batch = jax.random.split(key, 4), len(labels)
    classes, side, _, channels = structure.templates.shape
    labels, pose_size = labels % classes, poses.pose_size(channels)  # Findings share one template.
    clusters = jax.random.categorical(keys[0], jnp.log(structure.shares[labels]))
    noise = jax.random.normal(keys[1], (batch, len(structure.components)))
    within = jnp.einsum("bij,bj->bi", structure.spreads[labels], noise) @ structure.components
    fineness = (jnp.arange(len(structure.rest)) - pose_size).clip(min=0) / _BLOTCHES
    within += structure.rest / (1 + fineness**2) * jax.random.normal(keys[2], within.shape)
    vectors = structure.centres[labels, clusters] @ structure.components + within
    changes = cosines.to_images(vectors[:, pose_size:], side, channels)
    pose = structure.poses[labels] + vectors[:, :pose_size]
    images, places = poses.posed(_blended(structure, keys[3], labels), changes, pose)
    return images.clip(-1, 1), places


def _blended(structure: Structure, key: Array, labels: Int[Array, "batch"]) -> Maps:
    """Classes whose templates are close overlap. If they did not, the noise in each template
    would be a watermark of its class."""
    other_key, amount_key = jax.random.split(key)
    classes, own = len(structure.templates), structure.templates[labels]
    others = labels + jax.random.randint(other_key, labels.shape, 1, max(classes, 2))
    gaps = structure.templates[others % classes] - own
    apart = jnp.sum(cosines.to_coefficients(gaps) ** 2, axis=1) / structure.distance**2
    amounts = _BLEND / (1 + apart) * jax.random.normal(amount_key, labels.shape)
    return own + amounts[:, None, None, None] * gaps
