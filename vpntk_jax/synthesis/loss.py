"""The distance between synthetic images and a release."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from vpntk_jax.files.release import Release
from vpntk_jax.privacy.clipping import Factors, bounded, total

# The weights of the squared MMD and of the cosine distance.
LOSSES = {"mmd": (1, 0), "cosine": (0, 1), "mixed": (1, 1)}

# Mean embeddings have an energy of at most 1; below this the estimate is not believed.
_SMALLEST_ENERGY = 1e-3
# Times the smallest useful class. Without this top-up, many samples are one picture of noise.
_RARE_FINDING = 8


class Target(NamedTuple):
    means: Float[Array, "class unit feature"]
    energy: Float[Array, ""]  # The mean square norm that the class means would have without noise.
    shares: Float[ArrayLike, "#class"] = 1.0  # Its say, where other releases have this view too.

    def share_of(self, classes: Int[ArrayLike, "..."]) -> Float[Array, "..."]:
        return jnp.broadcast_to(self.shares, len(self.means))[classes]


class Batch(NamedTuple):
    sums: dict[str, Array]  # Of the embeddings at unit norm, by view and class.
    size: int  # Images a class.


class Recent(NamedTuple):
    """The synthetic images of the last few steps."""

    means: dict[str, Float[Array, "class unit feature"]]
    weights: Float[Array, "class"]  # How many images each mean is worth.


def targets_of(release: Release, strengths: np.ndarray | None = None) -> dict[str, Target]:
    """Class means by view. A class that is too small is topped up with the average of all.

    `strengths` are the classes' sizes over the smallest useful one, if other releases add to them.
    """
    counts, useful = np.maximum(release.counts, 0), release.privacy.smallest_useful_class
    strengths = counts.clip(min=1) / useful if strengths is None else strengths
    least = 1.0
    if release.multi_label:  # Common findings make a fit long enough to learn rare ones' noise.
        least = np.clip(strengths.mean(), 1, _RARE_FINDING)
    sizes = counts.clip(min=1) * np.maximum(least / strengths, 1)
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


def class_sums(gradients: Mapping[str, Factors], classes: int) -> Batch:
    """`gradients` holds equally many images of each class, class by class."""
    sums = {}
    for view, factors in gradients.items():
        left, right = (part.reshape(classes, -1, *part.shape[1:]) for part in factors)
        sums[view] = jnp.asarray(total(bounded(Factors(left, right), 1.0, fill=True)))
    return Batch(sums, left.shape[1])


def no_recent_images(targets: Mapping[str, Target]) -> Recent:
    means = {view: jnp.zeros_like(target.means) for view, target in targets.items()}
    return Recent(means, jnp.zeros(len(next(iter(means.values())))))


def remembered(recent: Recent, batch: Batch, classes: Int[Array, "class"], memory: float) -> Recent:
    """With the batch's images, and every image's weight multiplied by `memory`."""
    weights, means = recent.weights[classes, None, None], dict(recent.means)
    for view, sums in batch.sums.items():
        old = means[view][classes]
        new = (weights * old + sums.reshape(old.shape)) / (weights + batch.size)
        means[view] = means[view].at[classes].set(new, unique_indices=True)
    return Recent(means, memory * recent.weights.at[classes].add(batch.size))


def embedding_loss(
    batch: Batch,
    targets: Mapping[str, Target],
    classes: Int[Array, "class"],
    recent: Recent | None = None,
    repulsion: Array | float = 1.0,
    kind: str = "mmd",
) -> Float[Array, ""]:
    """The squared MMD between class means over the target's energy, one minus their cosine, or
    the sum of both; averaged over classes and views.

    The MMD is unbiased: the plain distance between batch means would reward a loss of diversity.
    `recent` and `repulsion` change only the gradient that drives synthetic images apart, and not
    the value. That gradient is mostly noise if each image meets just the few others of its batch,
    so it meets the recent ones too.
    """
    losses, shares, size = [], [], batch.size
    for view, sums in batch.sums.items():
        target = targets[view]
        wanted = target.means[classes]
        sums = sums.reshape(wanted.shape)
        within = _inner(sums, sums) - size
        pairs = met = within / (size * (size - 1))
        if recent is not None:
            weights = recent.weights[classes]
            across = 2 * weights * _inner(sums, recent.means[view][classes])
            met = (within + across) / (size * (size - 1 + weights))
        pairs = repulsion * met + jax.lax.stop_gradient(pairs - repulsion * met)
        products = _inner(sums, wanted)
        mmd = 1 + (pairs - 2 * products / size) / target.energy
        losses.append(LOSSES[kind][0] * mmd)
        if LOSSES[kind][1]:
            # With the target's length less its noise, which would otherwise weaken this term.
            losses[-1] += 1 - products / jnp.sqrt(_inner(sums, sums) * target.energy)
        shares.append(target.share_of(classes))
    return jnp.average(jnp.stack(losses), weights=jnp.stack(shares))


def _inner(first: Array, second: Array) -> Float[Array, "class"]:
    return jnp.sum(first * second, axis=(1, 2))
