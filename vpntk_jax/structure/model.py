"""A released structure, and the blurred images that are drawn from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from vpntk_jax.models.layers import Maps
from vpntk_jax.structure import cosines, poses
from vpntk_jax.structure.atlas import Atlas
from vpntk_jax.structure.mixture import Basis, Mixture
from vpntk_jax.structure.planes import Templates
from vpntk_jax.structure.survey import STRONG_LAYOUT

# Stored refiners assume these.
_BLOTCHES = 70  # Past this coefficient, changes that no component explains look like dirt.
_BLEND = 0.5


class Structure(NamedTuple):
    """An image is a template of its class, changed and posed. Its pose and its change, in coarse
    coefficients, make one vector, which is drawn from a mixture of Gaussians."""

    templates: Float[Array, "template side side channel"]
    poses: Float[Array, "template pose"]
    distance: Float[Array, ""]  # Of a typical image from its template, in coefficients.
    components: Float[Array, "component varied"]
    rest: Float[Array, "varied"]
    shares: Float[Array, "template cluster"]
    centres: Float[Array, "template cluster component"]
    spreads: Float[Array, "template component component"]
    # Before format 4 these are empty, and each class has one template.
    choices: Float[ArrayLike, "class template"] = np.zeros((0, 0), np.float32)
    planes: Int[ArrayLike, "template"] = np.zeros(0, np.int32)


class Layout(NamedTuple):
    explained: float  # See `survey.Survey`.
    structure: Structure | None  # None where that was too little.

    @property
    def is_strong(self) -> bool:
        return self.explained >= STRONG_LAYOUT


def structure_of(atlas: Atlas, basis: Basis, mixture: Mixture, templates: Templates) -> Structure:
    mean_poses = atlas.means[:, : poses.pose_size(atlas.channels)]
    parts = atlas.templates, mean_poses, atlas.distance, basis.components, basis.rest, *mixture
    counts = templates.counts * (np.unique(templates.classes)[:, None] == templates.classes)
    choices = counts / counts.sum(axis=1, keepdims=True)
    arrays = [np.asarray(part, np.float32) for part in (*parts, choices)]
    return Structure(*map(jnp.asarray, [*arrays, templates.planes.astype(np.int32)]))


def draw_layouts(
    structure: Structure, key: Array, labels: Int[Array, "batch"]
) -> tuple[Maps, poses.Places]:
    """Blurred images of these classes, and where each pixel lies in its template."""
    keys, batch = jax.random.split(key, 4), len(labels)
    _, side, _, channels = structure.templates.shape
    labels, pose_size = _templates(structure, key, labels), poses.pose_size(channels)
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


def planes_drawn(structure: Structure, key: Array, labels: Int[Array, "batch"]) -> Array:
    """Of the layouts that `draw_layouts` gives for this key."""
    planes = jnp.asarray(structure.planes)
    return planes[_templates(structure, key, labels)] if len(planes) else jnp.zeros_like(labels)


def _templates(structure: Structure, key: Array, labels: Int[Array, "batch"]) -> Array:
    """Findings share the templates of one class."""
    if not len(choices := jnp.asarray(structure.choices)):
        return labels % len(structure.templates)
    odds = jnp.log(choices[labels % len(choices)])
    return jax.random.categorical(jax.random.fold_in(key, 4), odds)


def _blended(structure: Structure, key: Array, labels: Int[Array, "batch"]) -> Maps:
    """Classes whose templates are close overlap. If they did not, the noise in each template
    would be a watermark of its class."""
    other_key, amount_key = jax.random.split(key)
    classes, own = len(structure.templates), structure.templates[labels]
    others = labels + jax.random.randint(other_key, labels.shape, 1, max(classes, 2))
    if len(planes := jnp.asarray(structure.planes)):  # Two planes together would look like none.
        alike = (planes[labels, None] == planes) * jnp.where(
            labels[:, None] == jnp.arange(classes), 1e-9, 1
        )
        others = jax.random.categorical(other_key, jnp.log(alike))
    gaps = structure.templates[others % classes] - own
    apart = jnp.sum(cosines.to_coefficients(gaps) ** 2, axis=1) / structure.distance**2
    amounts = _BLEND / (1 + apart) * jax.random.normal(amount_key, labels.shape)
    return own + amounts[:, None, None, None] * gaps
