"""Planes: the few ways in which the images may look at their subject, such as axial and coronal.

One template for all of them would be a blend that looks like none. They are found by k-means on
outlines, over all classes together, and a class then gets a template for each plane that it uses.
"""

from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.models.layers import Maps
from vpntk_jax.structure import cosines, poses

MOST = 6
AXES = 5  # Noise starves clusters in more dimensions, until they are roughly in place.
BAND = 64

_CELLS = 5
OUTLINE = 2 * _CELLS**2
_REACH = 1.8  # Of the cells, in standard deviations of where the edges lie.
_ASYMMETRY = 1.6  # Bodies are nearly symmetric from the front, so what is not tells a side view.
_FIRST = 31  # Coarser coefficients are alike for any bright thing on a dark ground.
# Of the band, the classes' plain means explain 0.49 on chest X-rays and 0.17 on brain MRI, where
# the means of standardised planes explain 0.43.
ONE_WILL_DO, _BETTER, _LEAST_EXPLAINED = 0.3, 1.5, 0.2
_SMALLEST_PART = 0.08  # Of a class, and of all. A rarer plane's images go to the next nearest.

Vectors = TypeVar("Vectors", Array, np.ndarray)


class Planes(NamedTuple):
    """Tells an image's plane from its outline. All of it is noised."""

    mean: Float[np.ndarray, "outline"]
    centres: Float[np.ndarray, "plane outline"]
    templates: Int[np.ndarray, "class plane"]  # Numbered over all classes; −1 where there is none.


class Templates(NamedTuple):
    """What each template stands for."""

    classes: Int[np.ndarray, "template"]
    planes: Int[np.ndarray, "template"]
    counts: Float[np.ndarray, "template"]


def one_a_class(counts: Float[np.ndarray, "class"]) -> Templates:
    return Templates(np.arange(len(counts)), np.zeros(len(counts), int), counts)


def outlines(images: Maps) -> Float[Array, "batch outline"]:
    """The direction of the edges in each cell of a grid that follows the subject's place and size,
    at unit norm. Unlike pixels, it changes more with the plane than with contrast and zoom."""
    down, across = poses.slopes(images)
    slope = jnp.sqrt(down**2 + across**2 + 1e-3)
    rows, columns = _cells(slope.sum(axis=2)), _cells(slope.sum(axis=1))

    def pooled(maps: Array) -> Array:
        maps = jnp.sum(rows[..., None] * maps[:, None], axis=2)
        return jnp.sum(maps[:, :, None] * columns[:, None], axis=3)

    strength = pooled(slope**0.5)
    strength += strength.mean(axis=(1, 2), keepdims=True)
    upright = pooled((across**2 - down**2) / slope**1.5) / strength
    slanted = pooled(2 * across * down / slope**1.5) / strength
    more = (_ASYMMETRY - 1) / 2
    upright += more * (upright - upright[..., ::-1])
    slanted += more * (slanted + slanted[..., ::-1])
    return unit(jnp.hstack([part.reshape(len(images), -1) for part in (upright, slanted)]))


def band(images: Maps) -> Float[Array, "batch band"]:
    grey = images.mean(axis=-1, keepdims=True)
    return jnp.asarray(cosines.to_coefficients(grey))[:, _FIRST : _FIRST + BAND]


def unit(rows: Vectors) -> Vectors:
    return rows / ((rows**2).sum(axis=-1, keepdims=True) + 1e-12) ** 0.5


def axes_of(moment: Float[np.ndarray, "outline outline"]) -> Float[np.ndarray, "axis outline"]:
    """The strongest, partly whitened, from the noised outer products of the centred outlines.

    Symmetric axes and the others are sought apart, which halves the noise. The second is the one
    that tells a view to the left from one to the right.
    """
    whole = np.eye(OUTLINE)
    mirror = (whole.reshape(-1, 2, _CELLS, _CELLS)[..., ::-1] * [[[1]], [[-1]]]).reshape(
        whole.shape
    )

    def strongest(half: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(half @ (moment + moment.T) @ half)
        return (vectors * np.maximum(values, 1e-9) ** -0.25).T[::-1]

    even, odd = strongest(whole + mirror), strongest(whole - mirror)
    return np.stack([even[0], odd[0], *even[1 : AXES - 1]])


def first_centres() -> Float[np.ndarray, "plane axis"]:
    """At both ends of the strongest axes."""
    return np.kron(np.eye(AXES), [[1], [-1]])[:MOST]


def likeness(centres: Array, mean: Array, outlines: Array) -> Float[Array, "batch plane"]:
    return jnp.sum((outlines - mean)[:, None] * centres, axis=-1)


def template_of(planes: Planes, images: Maps, labels: Int[Array, "batch"]) -> Int[Array, "batch"]:
    own = jnp.asarray(planes.templates)[labels]
    near = likeness(planes.centres, planes.mean, outlines(images))  # type: ignore[arg-type]
    nearest = jnp.where(own >= 0, near, -jnp.inf).argmax(axis=1)
    return jnp.take_along_axis(own, nearest[:, None], axis=1)[:, 0]


def explained(sums: Float[np.ndarray, "group band"], noise: float, sizes: np.ndarray) -> float:
    """The share of the band that the groups' means explain, less the noise's own energy."""
    energies = (np.sum(sums**2, axis=1) - BAND * noise**2) / sizes.clip(min=3 * noise)
    return float(energies.sum() / max(sizes.sum(), noise))


def are_better(by_plane: float, by_class: float) -> bool:
    """k-means splits any data, so planes must explain much more than the classes do."""
    return by_plane > max(_BETTER * by_class, _LEAST_EXPLAINED)


def templates_of(
    sizes: Float[np.ndarray, "class plane"], noise: float, counts: Float[np.ndarray, "class"]
) -> Templates:
    """From each class's noised sizes. It keeps its largest plane, however small."""
    least = np.maximum(2 * noise, _SMALLEST_PART * counts)[:, None]
    kept = (sizes >= least) & (sizes.sum(axis=0) >= _SMALLEST_PART * counts.sum())
    kept[np.arange(len(sizes)), sizes.argmax(axis=1)] = True
    parts = kept * sizes.clip(min=noise)
    parts *= (counts / parts.sum(axis=1))[:, None]
    return Templates(*np.nonzero(kept), parts[kept])  # type: ignore[call-arg]


def numbered(templates: Templates) -> Int[np.ndarray, "class plane"]:
    numbers = np.full((templates.classes.max() + 1, MOST), -1, np.int32)
    numbers[templates.classes, templates.planes] = np.arange(len(templates.classes))
    return numbers


def _cells(weights: Float[Array, "batch side"]) -> Float[Array, "batch cell side"]:
    """Triangular windows along one direction, about the centre of `weights`."""
    centre, spread = poses.centre_and_spread(weights)
    side = weights.shape[1]
    gaps = ((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 - centre) / (_REACH * spread)
    cells = (gaps[:, None] + 1) * _CELLS / 2 - 0.5 - np.arange(_CELLS, dtype=np.float32)[:, None]
    windows = jnp.maximum(1 - jnp.abs(cells), 0)
    return windows / jnp.maximum(windows.sum(axis=2, keepdims=True), 1)
