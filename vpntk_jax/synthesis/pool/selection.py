"""Assigns a pool's images to the classes, and weights them.

Drawing by weight taught CIFAR-10 2 points more than the labeller's surest did. Crops, a refiner on
top and added prompted samples all taught less.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from vpntk_jax.data.batches import batch_size_for, in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.models.layers import Maps
from vpntk_jax.privacy.clipping import Factors
from vpntk_jax.synthesis.assignment import assign
from vpntk_jax.synthesis.embedders import Embedders
from vpntk_jax.synthesis.loss import Target
from vpntk_jax.synthesis.protocol import FitInfo, FitState, Task
from vpntk_jax.synthesis.scoring import similarities, whole_embeddings

_SELECTED_SHARE, _MOST_A_CLASS = 0.5, 4000
_MOST_PAIRS = 2**28  # In all classes' Gram matrices together.
# Even weights add this much to a loss of about 1. Without it a few images would take them all.
_EVENNESS = 0.01


class Selection(NamedTuple):
    labels: Int[np.ndarray, "image"]  # −1 for an image that was passed over.
    weights: Float[np.ndarray, "image"]  # They add up to 1 in each class.


@flax.struct.dataclass
class Weighting:
    """A `Kernel` for kernel mean matching: it finds the weights whose mean embedding is nearest to
    the class's own. Its parameters are their logarithms, so SGD is the exponentiated gradient."""

    rows: Int[Array, "class image"]  # In the pool.
    grams: Float[Array, "class image image"]
    pulls: Float[Array, "class image"]
    pool_size: int = flax.struct.field(pytree_node=False)
    optimiser: optax.GradientTransformation | None = flax.struct.field(pytree_node=False)

    def init(self, key: Array) -> FitState:
        logits = jnp.zeros_like(self.pulls)
        return FitState(jnp.zeros((), jnp.int32), logits, self._optimiser().init(logits))

    def step(self, key: Array, state: FitState) -> tuple[FitState, FitInfo]:
        weights = jax.nn.softmax(state.parameters)
        gradient = jnp.einsum("cij,cj->ci", self.grams, weights) - self.pulls
        value = 1 + jnp.sum(weights * (gradient - self.pulls), axis=1).mean()
        gradient = (gradient - jnp.sum(weights * gradient, axis=1, keepdims=True)).clip(-1, 1)
        updates, moments = self._optimiser().update(
            gradient, state.optimiser, state.parameters, value=value
        )
        return FitState(state.step + 1, state.parameters + updates, moments), FitInfo(value)

    def selection(self, state: FitState) -> Selection:
        rows = np.asarray(self.rows)
        labels, weights = np.full(self.pool_size, -1), np.zeros(self.pool_size)
        labels[rows] = np.arange(len(rows))[:, None]
        weights[rows] = np.maximum(jax.nn.softmax(np.asarray(state.parameters)), 1e-30)
        return Selection(labels, weights)

    def _optimiser(self) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(self.optimiser or optax.sgd(1.0))


def weighting(task: Task) -> Weighting:
    """Each class first takes the images that the labeller is surest of."""
    pixels, releases = task.source.pixels, task.releases
    scores = releases.scorer(pixels)
    count, classes = scores.shape
    most = min(_MOST_A_CLASS, math.isqrt(_MOST_PAIRS // classes))
    each = int(np.clip(_SELECTED_SHARE * count / classes, 1, most))
    labels = assign(scores, np.full(classes, each))
    rows = np.stack([np.flatnonzero(labels == label) for label in range(classes)])
    grams, pulls = np.empty((classes, each, each), np.float32), np.empty(rows.shape, np.float32)
    for label, own in enumerate(rows):
        grams[label], pulls[label] = _terms(
            pixels[own], releases.embedders, releases.targets, label
        )
    rows, grams, pulls = jax.device_put((rows, grams, pulls))
    return Weighting(rows, grams, pulls, count, task.optimiser)  # type: ignore[arg-type]


def draw(
    selection: Selection, wanted: Int[np.ndarray, "class"], seed: int
) -> Iterator[tuple[int, int]]:
    """Pairs of class and row, by weight. No image repeats before all of its class have come."""
    random = np.random.default_rng(seed)
    for label, count in enumerate(wanted):
        (rows,) = np.nonzero(selection.labels == label)
        order = np.argsort(random.exponential(size=len(rows)) / selection.weights[rows])
        yield from ((label, row) for row in np.resize(rows[order], count))


def _terms(
    pixels: np.ndarray, embedders: Embedders, targets: Mapping[str, Target], label: int
) -> tuple[np.ndarray, np.ndarray]:
    """The quadratic and the linear term of one class's squared distance, in its weights."""
    means = {view: target.means[label, None] for view, target in targets.items()}
    views, products = in_batches(
        lambda batch: _embedded(embedders, means, to_signed(batch)),
        pixels,
        batch_size_for(2 * pixels.shape[1]),
    )
    count, shares = len(pixels), {view: float(targets[view].share_of(label)) for view in views}
    gram, pulls = _EVENNESS * count * np.eye(count, dtype=np.float32), np.zeros(count)
    for view, (left, right) in views.items():
        weight = shares[view] / sum(shares.values()) / float(targets[view].energy)
        left, right = (np.asarray(part).reshape(-1, part.shape[-1]) for part in (left, right))
        terms = ((left @ left.T) * (right @ right.T)).reshape(count, -1, count, len(left) // count)
        gram += weight * terms.sum(axis=(1, 3))
        pulls += weight * products[view]
    return gram, pulls


@jax.jit
def _embedded(
    embedders: Embedders, means: dict[str, Array], images: Maps
) -> tuple[dict[str, Factors], dict[str, Array]]:
    views = whole_embeddings(embedders, images)
    return views, {view: similarities(part, means[view])[:, 0] for view, part in views.items()}
