"""The templates: how far an image is from its own, and how noised sums improve them.

An image's description is its pose, and then the cosine coefficients of its aligned pixels.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.models.layers import Maps
from vpntk_jax.structure import cosines, denoising, poses
from vpntk_jax.structure.planes import Templates

LARGEST_SIDE = 64  # Noise leaves a template no finer detail, so larger images get theirs later.

_USUAL_DISTANCE = 0.5


class Atlas(NamedTuple):
    means: Float[np.ndarray, "template description"]
    distance: float  # Of a typical image's description from its template's.
    side: int
    channels: int

    @property
    def templates(self) -> Float[np.ndarray, "template side side channel"]:
        coefficients = self.means[:, poses.pose_size(self.channels) :]
        return cosines.to_images(coefficients, self.side, self.channels, np).astype(np.float32)

    @property
    def kinds(self) -> Int[np.ndarray, "description"]:
        """Values of one kind are alike in size: warps of one degree, or waves of one kind."""
        waves = cosines.table(self.side, self.channels).kinds
        return np.concatenate([4 + poses.pose_kinds(self.channels), waves])


def blank_atlas(templates: int, side: int, channels: int) -> Atlas:
    length = poses.pose_size(channels) + side * side * channels
    return Atlas(np.zeros((templates, length)), _USUAL_DISTANCE, side, channels)


def deviations(
    aligner: poses.Aligner | None, mean_poses: Array, images: Maps, labels: Int[Array, "batch"]
) -> Float[Array, "batch description"]:
    """Each image's description less its template's. A blank atlas has no aligner."""
    found, changes = poses.align(aligner, images, labels)
    return jnp.hstack([found - mean_poses[labels], cosines.to_coefficients(changes)])


def standardised_deviations(
    means: Float[Array, "template description"], images: Maps, labels: Int[Array, "batch"]
) -> Float[Array, "batch description"]:
    """The same for standardised images, whose poses need no template."""
    found, standard = poses.standardised(images)
    return jnp.hstack([found, cosines.to_coefficients(standard)]) - means[labels]


def improved(
    atlas: Atlas,
    directions: tuple[np.ndarray, float],
    growth: tuple[np.ndarray, float],
    templates: Templates,
    by_plane: tuple[np.ndarray, float] | None = None,
) -> Atlas:
    """A Weiszfeld step towards the medians. The pairs are noised sums and their noise: of the
    deviations' directions, and of the logarithms of their lengths over `atlas.distance`.
    `by_plane` sums the same directions over all of a plane's templates, and so has less noise."""
    counts = templates.counts
    mean_growth, doubt = (part / counts.sum() for part in growth)
    distance = atlas.distance * float(np.exp(np.clip(mean_growth / (1 + 4 * doubt**2), -1, 1)))
    means, noise = directions[0] / counts[:, None], directions[1] / counts
    # The whole is denoised, and not the step, or the earlier rounds' noise would stay for good.
    whole = atlas.means + distance * means
    if by_plane is None:
        whole = denoising.shrunk_by_class(whole, distance * noise, atlas.kinds)
    else:
        for plane in np.unique(templates.planes):
            rows = templates.planes == plane
            size = counts[rows].sum()
            step = by_plane[0][plane] / size
            common = counts[rows] @ atlas.means[rows] / size + distance * step
            doubts = np.array([distance * by_plane[1] / size])
            common = denoising.shrunk(common[None], doubts, atlas.kinds)
            own = denoising.shrunk(whole[rows] - common, distance * noise[rows], atlas.kinds)
            whole[rows] = common + own
        parts = np.arange(poses.pose_size(atlas.channels))
        whole[:, np.setdiff1d(parts, poses.standardised_parts(atlas.channels))] = 0  # Only noise.
    return atlas._replace(means=whole, distance=distance)
