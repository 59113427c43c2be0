"""NoisyGD (arXiv 2405.08920): full-batch descent on a linear head, as a pure `init` and `step`.

Each step takes Σᵢ clip(gᵢ) + noise, where gᵢ = (pᵢ − yᵢ) ⊗ xᵢ is the cross-entropy's gradient, for
all labels at once. `step` sees only that noised sum over a noised size, so any optax optimiser is
post-processing. On descriptors it beat both a noised preconditioner (DP-FC, arXiv 2211.13403) and
one-shot least squares, whose second moments are mostly noise at this width.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.special
from jaxtyping import Array, Float

from vpntk_jax.classifier.preprocessing import Preprocessing, compiled_inputs
from vpntk_jax.privacy.clipping import AnyArray, Factors
from vpntk_jax.privacy.report import Noised
from vpntk_jax.privacy.rows import Columns

CLIP = 0.5

# The optimiser sees the head as if its inputs had this norm, at which usual learning rates fit.
_INPUT_NORM = 5.0
_MOMENTUM = 0.8
_LOGIT_NOISE, _SIGMOID_NOISE = 1.0, 0.5
_FIRST_RESIDUAL = 2.0  # The length of an image's scaled residuals, over all of its labels.
_USUAL_STEP, _LARGEST_STEP = 100.0, 400.0  # On inputs of unit norm, with the momentum's part.
_FEWEST_STEPS, _MOST_STEPS = 20, 80

Weights = Float[AnyArray, "class input"]


class Loss(NamedTuple):
    """The cross-entropy of a softmax, or with `scales`, of one sigmoid for each label."""

    offsets: Float[AnyArray, "class"]  # The logits at the start.
    scales: Float[AnyArray, "class"] | None = None  # Each label's weight.


class State(NamedTuple):
    params: Weights
    optimiser: optax.OptState

    @property
    def weights(self) -> Weights:
        """For inputs of unit norm."""
        return _INPUT_NORM * self.params


def init(optimiser: optax.GradientTransformation, classes: int, inputs: int) -> State:
    params = np.zeros((classes, inputs), np.float32)
    return State(params, optimiser.init(params))


def step(optimiser: optax.GradientTransformation, state: State, gradient: Weights) -> State:
    """`gradient` is the noised mean, with respect to `state.weights`."""
    updates, inner = optimiser.update(_INPUT_NORM * gradient, state.optimiser, state.params)
    return State(optax.apply_updates(state.params, updates), inner)  # type: ignore[arg-type]


def gradient_factors(
    prepare: Preprocessing | None, loss: Loss, weights: Weights, batch: Columns
) -> dict[str, Factors]:
    """Each row's gradient in closed form: an image's, or the mean of a bundle's.

    Without `prepare`, the features are the inputs already.
    """
    rows, (classes, width) = len(batch["labels"]), weights.shape
    inputs = batch["features"].reshape(-1, batch["features"].shape[-1])
    inputs = inputs if prepare is None else compiled_inputs(prepare, inputs)
    logits = (inputs @ weights.T).reshape(rows, -1, classes) + loss.offsets
    if loss.scales is None:
        truth = jax.nn.one_hot(batch["labels"].reshape(rows, -1), classes)
        residuals: Array = jax.nn.softmax(logits) - truth
    else:
        residuals = (jax.nn.sigmoid(logits) - batch["labels"].reshape(logits.shape)) * loss.scales
    residuals *= jnp.asarray(batch.get("parts", 1.0))[..., None]
    return {"gradients": Factors(residuals, inputs.reshape(rows, -1, width))}


def schedule(
    size: float, noise_multiplier: float, multi_label: bool, steps: int | None = None
) -> tuple[int, optax.GradientTransformation]:
    """The number of steps and their optimiser, for the noise that one step alone would get.

    Over T steps of size η, noise adds η T × noise_multiplier × clip / size to each logit, before
    the descent pulls any back. That is held constant, so η T grows with the size and with ε.
    """
    logit_noise = _SIGMOID_NOISE if multi_label else _LOGIT_NOISE
    length = size / (noise_multiplier * CLIP)
    steps = steps or int(np.clip(math.ceil(length / _USUAL_STEP), _FEWEST_STEPS, _MOST_STEPS))
    rate = logit_noise * min(length / steps, _LARGEST_STEP) * (1 - _MOMENTUM)
    return steps, optax.sgd(rate / _INPUT_NORM**2, _MOMENTUM)


def sigmoid_loss(counts: Noised, size: float) -> Loss:
    """Each sigmoid starts at its label's noised prevalence, and gets an equal part of the clip."""
    shares = prevalences(counts, size)
    scales = _FIRST_RESIDUAL / np.sqrt(len(shares) * shares * (1 - shares))
    return Loss(scipy.special.logit(shares), scales)


def prevalences(counts: Noised, size: float) -> Float[np.ndarray, "class"]:
    """With several labels an image, the share that has each."""
    present, absent = np.maximum([counts.value, size - counts.value], max(1, counts.noise_stddev))
    return present / (present + absent)
