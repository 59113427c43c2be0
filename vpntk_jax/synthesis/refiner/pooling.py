"""Lets small classes that look alike learn their detail from each other.

Fitted to a small class's own mean, a refiner draws the noise in it, as one distorted picture.
"""

from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from vpntk_jax.structure import cosines
from vpntk_jax.structure.model import Structure
from vpntk_jax.synthesis.loss import Target

# As for chest X-rays. Classes with the very same layout may still differ in texture.
_LEAST_APART = 1 / 16


def apartness(structures: Iterable[Structure]) -> float | None:
    """The squared distance between two classes' layouts, over that of an image from its own.

    None if there are no two to compare, as with several labels an image.
    """
    found = []
    for structure in structures:
        layouts = np.asarray(cosines.to_coefficients(structure.templates))
        if len(choices := np.asarray(structure.choices)):
            layouts = choices @ layouts
        if len(layouts) > 1:
            found.append(2 * layouts.var(axis=0, ddof=1).sum() / structure.distance**2)
    return max(float(np.mean(found)), _LEAST_APART) if found else None


def pooled(
    targets: dict[str, Target], strengths: Float[np.ndarray, "class"], apart: float
) -> dict[str, Target]:
    """Each class's mean, drawn to that of all as far as their difference is likely to be noise.

    The embedding is too noisy to tell how far classes differ, so their layouts stand in for it.
    """
    signal_to_noise = strengths**2 * apart
    kept = signal_to_noise / (signal_to_noise + 1)

    def drawn_in(target: Target) -> Target:
        weights = strengths**2 * target.shares  # A site has no say in a class that it lacks.
        common = np.average(target.means, axis=0, weights=weights)
        means = common + kept[:, None, None] * (target.means - common)
        return target._replace(means=jnp.asarray(means, jnp.float32))

    return {view: drawn_in(target) for view, target in targets.items()}
