"""NoisyGD (arXiv 2405.08920): full-batch descent on a linear head, as a pure `init` and `step`.

Each step takes Σᵢ clip(gᵢ) + noise, where gᵢ = (softmax(W xᵢ) − yᵢ) ⊗ xᵢ is the gradient of the
cross-entropy. `step` sees only that noised sum, so any optax optimiser is post-processing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from vpntk_jax.privacy.accountant import GaussianMechanism
from vpntk_jax.privacy.clipping import Factors
from vpntk_jax.privacy.gradients import noised_gradient_sum
from vpntk_jax.progress import progress

Weights = Float[Array, "class feature"]


class State(NamedTuple):
    weights: Weights
    optimiser: optax.OptState


class Examples(NamedTuple):
    features: Float[Array, "batch feature"]
    labels: Int[Array, "batch"]
    weights: Float[Array, "batch"]  # From 0 to 1, applied after the clip; 0 for padding.


def init(optimiser: optax.GradientTransformation, classes: int, features: int) -> State:
    weights = jnp.zeros((classes, features), jnp.float32)
    return State(weights, optimiser.init(weights))


def step(optimiser: optax.GradientTransformation, state: State, noised_sum: Weights) -> State:
    updates, optimiser_state = optimiser.update(noised_sum, state.optimiser, state.weights)
    return State(state.weights + updates, optimiser_state)  # type: ignore[operator]


def descend(
    optimiser: optax.GradientTransformation,
    mechanism: GaussianMechanism,
    chunks: Sequence[Examples],
    classes: int,
) -> Weights:
    """Takes as many steps as `mechanism` was paid for, and returns the last weights."""
    state, steps = init(optimiser, classes, chunks[0].features.shape[1]), mechanism.spend.count
    for _ in progress(range(steps), "NoisyGD", steps):
        noised = noised_gradient_sum(mechanism, gradient_factors, state.weights, chunks)
        state = step(optimiser, state, jnp.asarray(noised, jnp.float32))
    return state.weights


def gradient_factors(weights: Weights, examples: Examples) -> tuple[Factors, Float[Array, "batch"]]:
    """Each example's gradient in closed form, and its weight."""
    features = examples.features.astype(float)  # float64 wherever that is enabled.
    residuals = jax.nn.softmax(features @ weights.T) - jax.nn.one_hot(examples.labels, len(weights))
    return Factors(residuals[:, None], features[:, None]), examples.weights


def in_chunks(
    features: np.ndarray, labels: np.ndarray, class_weights: np.ndarray, chunk_size: int = 1024
) -> list[Examples]:
    """Chunks of one shape, so that one program compiles. A label of −1 adds nothing."""
    weights = np.where(labels >= 0, class_weights[labels], 0)

    def chunk(array: np.ndarray, start: int, dtype: type) -> Array:
        rows: np.ndarray = array[start : start + chunk_size].astype(dtype)
        return jnp.asarray(np.pad(rows, [(0, chunk_size - len(rows))] + [(0, 0)] * (rows.ndim - 1)))

    return [
        Examples(
            chunk(features, start, np.float32),
            chunk(labels, start, np.int32),
            chunk(weights, start, np.float32),
        )
        for start in range(0, len(labels), chunk_size)
    ]
