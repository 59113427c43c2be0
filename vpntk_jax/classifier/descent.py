"""NoisyGD (arXiv 2405.08920): full-batch descent on a linear head, as a pure `init` and `step`.

Each step takes Σᵢ clip(gᵢ) + noise, where gᵢ = (pᵢ − yᵢ) ⊗ xᵢ is the cross-entropy's gradient, for
all labels at once. `step` sees only that noised sum, so any optax optimiser is post-processing.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.special
from jaxtyping import Array, Float

from vpntk_jax.classifier.head import BIAS_INPUT, Preprocessing, compiled_inputs
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.embedding.programs import unrounded
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.privacy.clipping import AnyArray, Factors
from vpntk_jax.privacy.report import Noised
from vpntk_jax.privacy.rows import Columns

CLIP = 0.5

_MOMENTUM = 0.8
_LOGIT_NOISE, _SIGMOID_NOISE = 1.0, 0.5
_FIRST_RESIDUAL = 2.0  # The length of an image's scaled residuals, over all of its labels.
_LARGEST_STEP = 100.0
_FEWEST_STEPS, _MOST_STEPS = 20, 200
# A noised count is believed down to this many of its standard deviations.
_SMALLEST_COUNT = 3.0
# Weights cannot pass 1, so a tiny class would otherwise silence all the others.
_SMALLEST_WEIGHT = 0.02

Weights = Float[AnyArray, "class feature"]


class Sigmoids(NamedTuple):
    """For several labels an image: each one's first logit, and its weight in the loss."""

    offsets: Float[AnyArray, "class"]
    scales: Float[AnyArray, "class"]


class State(NamedTuple):
    weights: Weights
    optimiser: optax.OptState


def init(optimiser: optax.GradientTransformation, classes: int, features: int) -> State:
    weights = np.zeros((classes, features), np.float32)
    return State(weights, optimiser.init(weights))


def step(optimiser: optax.GradientTransformation, state: State, noised_sum: Weights) -> State:
    updates, optimiser_state = optimiser.update(noised_sum, state.optimiser, state.weights)
    return State(optax.apply_updates(state.weights, updates), optimiser_state)  # type: ignore[arg-type]


def gradient_factors(
    sigmoids: Sigmoids | None, weights: Weights, batch: Columns
) -> dict[str, Factors]:
    """Each row's gradient in closed form: an image's, or the mean of a bundle's."""
    rows, (classes, width) = len(batch["labels"]), weights.shape
    inputs, scale = batch["features"], jnp.ones(())
    if "levels" in batch:  # From `as_bytes`. The gradient's factor stays in bytes.
        inputs = jnp.column_stack([inputs, batch["levels"].astype(jnp.int8)])
        scale = BIAS_INPUT / batch["levels"].clip(min=1)[:, None, None]
    logits = (inputs.reshape(-1, width) @ weights.T).reshape(rows, -1, classes) * scale
    if sigmoids is None:
        truth = jax.nn.one_hot(batch["labels"].reshape(rows, -1), classes)
        residuals: Array = jax.nn.softmax(logits) - truth
    else:
        truth = batch["labels"].reshape(logits.shape)
        residuals = (jax.nn.sigmoid(logits + sigmoids.offsets) - truth) * sigmoids.scales
    residuals *= scale * jnp.asarray(batch.get("parts", 1.0))[..., None]
    return {"gradients": Factors(residuals, inputs.reshape(rows, -1, width))}


def as_bytes(prepare: Preprocessing, batch: Columns) -> tuple[Array, Array, dict[str, Array]]:
    """The head's inputs as whole multiples of BIAS_INPUT / levels, those levels, and a checksum."""
    inputs = compiled_inputs(prepare, batch["features"]) / BIAS_INPUT
    levels = jnp.floor(127 / jnp.abs(inputs).max(axis=1))
    return jnp.rint(inputs[:, :-1] * levels[:, None]).astype(jnp.int8), levels, unrounded(inputs)


def image_features(backbone: Backbone, batch: Columns) -> dict[str, Array]:
    return {"features": backbone.features(jnp.asarray(to_signed(batch["pixels"])))}


def schedule(
    size: float, noise_multiplier: float, multi_label: bool, haste: int = 1
) -> tuple[int, optax.GradientTransformation]:
    """The number of steps and their optimiser, for the noise that one step alone would get.

    Over T steps of size η, noise adds η T × noise_multiplier × clip / size to each logit, before
    the descent pulls any back. That is held constant, so η T grows with the size and with ε.
    """
    logit_noise = _SIGMOID_NOISE if multi_label else _LOGIT_NOISE
    length = logit_noise * size / (noise_multiplier * CLIP)
    largest = _LARGEST_STEP * logit_noise * haste
    steps = int(np.clip(math.ceil(length / largest), _FEWEST_STEPS, _MOST_STEPS // haste))
    return steps, optax.sgd(min(length / steps, largest) * (1 - _MOMENTUM) / size, _MOMENTUM)


def sigmoids_for(counts: Noised, size: float) -> Sigmoids:
    """Each starts at its label's noised prevalence, and gets an equal part of the clip."""
    least = max(1, counts.noise_stddev)
    present, absent = np.maximum([counts.value, size - counts.value], least)
    prevalence = present / (present + absent)
    scales = _FIRST_RESIDUAL / np.sqrt(len(prevalence) * prevalence * (1 - prevalence))
    return Sigmoids(scipy.special.logit(prevalence), scales)


def class_weights(counts: Noised) -> Float[np.ndarray, "class"]:
    """Inversely proportional to the counts, with the largest weight 1."""
    sizes = np.maximum(counts.value, max(1, _SMALLEST_COUNT * counts.noise_stddev))
    return np.maximum(sizes.min() / sizes, _SMALLEST_WEIGHT)
