"""The distance between synthetic images and a release."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.embedding.release import Release
from vpntk_jax.privacy.clipping import Factors, bounded, total
from vpntk_jax.privacy.report import smallest_useful_class

# The weights of the squared MMD and of the cosine distance.
LOSSES = {"mmd": (1, 0), "cosine": (0, 1), "mixed": (1, 1)}

# Mean embeddings have an energy of at most 1; below this the estimate is not believed.
_SMALLEST_ENERGY = 1e-3


class Target(NamedTuple):
    means: Float[Array, "class unit feature"]
    energy: Float[Array, ""]  # The mean square norm that the class means would have without noise.


def targets_of(release: Release) -> dict[str, Target]:
    """Class means by view. A class that is too small is topped up with the average of all."""
    counts = np.maximum(release.counts, 0)
    sizes = np.maximum(counts, smallest_useful_class(release.privacy))
    top_up = ((sizes - counts) / max(counts.sum(), sizes.min())).astype(np.float32)
    targets = {}
    for view, sums in release.sums.items():
        means = sums + top_up[:, None, None] * sums.sum(axis=0)
        means /= sizes[:, None, None]
        energy = _energy(sums, sizes, release.noise_stddev(view))
        targets[view] = Target(jnp.asarray(means), jnp.asarray(energy))
    # A view with hardly any energy would get nearly all of the weight.
    floor = np.median([target.energy for target in targets.values()]) / 2
    return {view: Target(t.means, jnp.maximum(t.energy, floor)) for view, t in targets.items()}


def _energy(sums: np.ndarray, sizes: np.ndarray, noise_stddev: float) -> float:
    """Noise adds a known amount to a square norm; what is left is floored at its own error."""
    signal = np.square(sums).sum(dtype=np.float64) - sums.size * noise_stddev**2
    error = (2 * sums.size) ** 0.5 * noise_stddev**2
    return float(np.clip(max(signal, 2 * error) / np.sum(sizes**2), _SMALLEST_ENERGY, 1))


def embedding_loss(
    gradients: Mapping[str, Factors],
    targets: Mapping[str, Target],
    classes: Int[Array, "class"],
    repulsion: Array | float = 1.0,
    kind: str = "mmd",
) -> Float[Array, ""]:
    """The squared MMD between class means over the target's energy, one minus their cosine, or
    the sum of both; averaged over classes and views.

    `gradients` holds equally many images of each of `classes`, class by class. The MMD is
    unbiased: the plain distance between batch means would reward a loss of diversity.
    `repulsion` scales the gradient that drives synthetic images apart, and not the value.
    """
    losses = []
    for view, factors in gradients.items():
        left, right = (part.reshape(len(classes), -1, *part.shape[1:]) for part in factors)
        batch, target = left.shape[1], targets[view]
        wanted = target.means[classes]
        sums = total(bounded(Factors(left, right), 1.0, fill=True)).reshape(wanted.shape)
        pairs = (jnp.sum(sums**2) / len(classes) - batch) / (batch * (batch - 1))
        pairs = repulsion * pairs + (1 - repulsion) * jax.lax.stop_gradient(pairs)
        products = jnp.sum(sums * wanted, axis=(1, 2))
        mmd = 1 + (pairs - 2 * products.mean() / batch) / target.energy
        losses.append(LOSSES[kind][0] * mmd)
        if LOSSES[kind][1]:
            # With the target's length less its noise, which would otherwise weaken this term.
            lengths = jnp.sqrt(jnp.sum(sums**2, axis=(1, 2)) * target.energy)
            losses[-1] += 1 - jnp.mean(products / lengths)
    return jnp.mean(jnp.stack(losses))
