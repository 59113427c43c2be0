"""An image's pose against a template: a smooth warp, a gain, and a shift of its colour."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.models.layers import Maps, average_pool
from vpntk_jax.structure.cosines import cosine_basis

Poses = Float[Array, "batch pose"]
# For each pixel, the row and the column that it is read from; the image spans −1 to 1.
Places = Float[Array, "batch side side 2"]

# A warp is a polynomial in each direction. Stored structures assume its terms and scales.
_TERMS = [(down, degree - down) for degree in range(5) for down in range(degree + 1)]
_WARP = 2 * len(_TERMS)
_GAIN_SCALE, _OFFSET_SCALE = 0.25, 0.3  # So that all parts of a pose vary about equally.

_STIFFNESS_BY_DEGREE = (2.5, 2.5, 20.0, 100.0, 300.0)
_GAIN_STIFFNESS = 0.1 / _GAIN_SCALE**2
_RIGIDITY = 3.0
_USUAL_WARPS = (0.05, 0.035, 0.006, 0.001, 0.001)  # By degree.
_SIDES, _STEPS, _DAMPING = (16, 32), (6, 3), 0.8
# The shifts down and across, and the stretches.
_AFFINE = np.array([0, len(_TERMS), _TERMS.index((1, 0)), len(_TERMS) + _TERMS.index((0, 1))])
_USUAL_SPREAD, _USUAL_CONTRAST, _SIZES = 0.48, 0.3, (0.6, 1.5)


class _Level(NamedTuple):
    template: Float[Array, "class pixel"]
    slopes: Float[Array, "class 2 pixel"]
    inverse: Float[Array, "class warp+1 warp+1"]  # Of the Gauss–Newton matrix.
    stiffness: Float[Array, "class warp+1"]


class Aligner(NamedTuple):
    """All that alignment takes from the templates, which are noised already."""

    templates: Maps
    levels: tuple[_Level, ...]


def pose_size(channels: int) -> int:
    return _WARP + 1 + channels


def pose_kinds(channels: int) -> Int[np.ndarray, "pose"]:
    """Each part's degree in the warp; the gain and the offsets count as of degree 0."""
    return np.array([*map(sum, _TERMS * 2), *[0] * (1 + channels)])


def usual_spreads(channels: int) -> Float[np.ndarray, "pose"]:
    """In public scans, faces and clothes, as shares of an image's distance from its template."""
    return np.array([*(_USUAL_WARPS[sum(term)] for term in _TERMS * 2), 0.06, 0.08, 0.03, 0.01])[
        : pose_size(channels)
    ]


def aligner_for(templates: np.ndarray, distance: float) -> Aligner | None:
    """The further images are from their templates, the less a match says about their pose, and
    the stiffer the warp. A loose one would bend a face to explain its hair."""
    if not templates.any():
        return None
    levels = tuple(_level(templates, side, _RIGIDITY * distance**4) for side in _SIDES)
    return Aligner(jnp.asarray(templates), levels)


def align(aligner: Aligner | None, images: Maps, labels: Int[Array, "batch"]) -> tuple[Poses, Maps]:
    """Each image's pose against its class's template, and what that leaves unexplained.

    It takes a fixed number of Gauss–Newton steps, and no sum runs over the batch, so no image
    affects another.
    """
    found, changes = jnp.zeros((len(images), _WARP + 1)), images
    if aligner is not None:
        for level, side, steps in zip(aligner.levels, _SIDES, _STEPS, strict=True):
            own = jax.tree.map(lambda part: part[labels], level)
            small = average_pool(images.mean(axis=-1, keepdims=True), side)
            step = functools.partial(_improved, images=small, level=own)
            found = jax.lax.fori_loop(0, steps, lambda _, found, step=step: step(found), found)
        aligned = warped(images, _places(found, images.shape[1]))
        changes = aligned - _gained(aligner.templates[labels], found)
    offsets = changes.mean(axis=(1, 2))
    return jnp.hstack([found, _tones(offsets)]), changes - offsets[:, None, None]


def standardised(images: Maps) -> tuple[Poses, Maps]:
    """As `align`, but with no template: each image's edges get one centre and spread, and its
    levels one contrast. It copes with far larger changes of size, where there is one subject on a
    plain ground."""
    side, slope = images.shape[1], jnp.hypot(*slopes(images))
    (down, tall), (across, wide) = (centre_and_spread(slope.sum(axis)) for axis in (2, 1))
    centres = jnp.hstack([down, across])[:, None, None]
    sizes = (jnp.hstack([tall, wide]) / _USUAL_SPREAD).clip(*_SIZES)[:, None, None]
    aligned = warped(images, centres + sizes * _grid(side))
    offsets = aligned.mean(axis=(1, 2))
    aligned -= offsets[:, None, None]
    gains = jnp.sqrt(jnp.mean(aligned**2, axis=(1, 2, 3)) + 1e-3)[:, None] / _USUAL_CONTRAST
    # So that `posed` undoes it exactly.
    moves = jnp.hstack([(centres / sizes)[:, 0, 0], (1 - 1 / sizes)[:, 0, 0] / 3**0.5])
    warps = jnp.zeros((len(images), _WARP)).at[:, _AFFINE].set(moves)
    found = jnp.hstack([warps, _GAIN_SCALE * (gains - 1), _tones(offsets)])
    return found, aligned / gains[:, None, None]


def standardised_parts(channels: int) -> Int[np.ndarray, "part"]:
    """Those of a pose that `standardised` sets."""
    return np.append(_AFFINE, np.arange(_WARP, pose_size(channels)))


def slopes(images: Maps) -> tuple[Array, Array]:
    """Down and across, of a small grey copy at unit contrast."""
    grey = average_pool(images.mean(axis=-1, keepdims=True), _SIDES[-1])[..., 0]
    down, across = jnp.gradient(grey / (grey.std(axis=(1, 2), keepdims=True) + 1e-6), axis=(1, 2))
    return down, across


def centre_and_spread(weights: Float[Array, "batch side"]) -> tuple[Array, Array]:
    """As columns, where the side spans −1 to 1."""
    places, weights = _centres(weights.shape[1]), weights + 1e-6
    weights /= weights.sum(axis=1, keepdims=True)
    centre = jnp.sum(weights * places, axis=1, keepdims=True)
    return centre, jnp.sqrt(jnp.sum(weights * (places - centre) ** 2, axis=1, keepdims=True))


def posed(templates: Maps, changes: Maps, poses: Poses) -> tuple[Maps, Places]:
    """Undoes `align`, to first order. Also returns where each pixel lies in its template."""
    places = _places(-poses, templates.shape[1])
    tones, channels = poses[:, None, None, _WARP + 1 :], templates.shape[-1]
    offsets = tones @ cosine_basis(channels) * channels**0.5 / _OFFSET_SCALE
    return warped(_gained(templates, poses) + changes + offsets, places), places


def warped(maps: Maps, places: Places) -> Maps:
    """Reads `maps`, one for each image or one for all, bilinearly and with its edges repeated."""
    count, side, _, channels = maps.shape
    at = ((places + 1) * side / 2 - 0.5).clip(0, side - 1)
    corner = jnp.floor(at).clip(max=side - 2)
    down, across = (at - corner)[..., :1], (at - corner)[..., 1:]
    row, column = jnp.moveaxis(corner.astype(jnp.int32), -1, 0)
    first = (jnp.arange(count)[:, None, None] * side + row) * side + column
    a, b, c, d = (maps.reshape(-1, channels)[first + step] for step in (0, 1, side, side + 1))
    return (a + across * (b - a)) * (1 - down) + (c + across * (d - c)) * down


def _gained(templates: Maps, poses: Poses) -> Maps:
    pattern = templates - templates.mean(axis=(1, 2), keepdims=True)
    return templates + pattern * poses[:, _WARP, None, None, None] / _GAIN_SCALE


def _places(poses: Poses, side: int) -> Places:
    moves = poses[:, :_WARP].reshape(-1, 2, len(_TERMS)) @ _polynomials(side)
    return _grid(side) + moves.mT.reshape(-1, side, side, 2)


def _grid(side: int) -> Float[np.ndarray, "side side 2"]:
    return np.moveaxis(_centres(side)[np.indices((side, side))], 0, -1)


def _tones(offsets: Float[Array, "batch channel"]) -> Array:
    return _OFFSET_SCALE * offsets @ cosine_basis(offsets.shape[1]).T / offsets.shape[1] ** 0.5


def _improved(found: Poses, images: Maps, level: _Level) -> Poses:
    batch, side = images.shape[:2]
    errors = warped(images, _places(found, side)).reshape(batch, -1)
    errors -= level.template * (1 + found[:, _WARP:] / _GAIN_SCALE)
    errors = (errors - errors.mean(axis=1, keepdims=True)) / side**2
    by_warp = (level.slopes * errors[:, None]) @ _polynomials(side).T
    by_gain = -jnp.sum(level.template * errors, axis=1, keepdims=True) / _GAIN_SCALE
    gradient = jnp.hstack([by_warp.reshape(batch, -1), by_gain]) + level.stiffness * found
    return found - _DAMPING * jnp.sum(level.inverse * gradient[:, None], axis=-1)


def _level(templates: np.ndarray, side: int, rigidity: float) -> _Level:
    classes, cell = len(templates), templates.shape[1] // side
    grey = templates.reshape(classes, side, cell, side, cell, -1).mean(axis=(2, 4, 5))
    steep = np.stack(np.gradient(grey, 2 / side, axis=(1, 2)), axis=1).reshape(classes, 2, -1)
    pattern = (grey - grey.mean(axis=(1, 2), keepdims=True)).reshape(classes, -1)
    by_warp = (steep[:, :, None] * _polynomials(side)).reshape(classes, _WARP, -1)
    jacobian = np.concatenate([by_warp, -pattern[:, None] / _GAIN_SCALE], axis=1)
    jacobian -= jacobian.mean(axis=-1, keepdims=True)
    terms = [_STIFFNESS_BY_DEGREE[sum(term)] for term in _TERMS]
    stiffness = np.outer(np.full(classes, rigidity), [*terms, *terms, _GAIN_STIFFNESS])
    matrix = jacobian @ jacobian.mT / side**2 + stiffness[:, None] * np.eye(_WARP + 1)
    parts = pattern, steep, np.linalg.inv(matrix), stiffness
    return _Level(*(jnp.asarray(part.astype(np.float32)) for part in parts))


@functools.cache
def _polynomials(side: int) -> Float[np.ndarray, "term pixel"]:
    """Legendre's, each with a mean square of 1."""
    along = np.polynomial.legendre.legvander(_centres(side), 4).T
    along *= np.sqrt(2 * np.arange(5) + 1)[:, None]
    return np.array([np.outer(along[y], along[x]).ravel() for y, x in _TERMS], np.float32)


def _centres(side: int) -> np.ndarray:
    return (2 * np.arange(side, dtype=np.float32) + 1) / side - 1
