"""Fine-tunes every layer of a pretrained backbone, as a recipient of the samples would."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from vpntk_jax.data.batches import in_batches
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.evaluation.lessons import Batches, Lessons, cross_entropy, through
from vpntk_jax.evaluation.outcomes import Predictor
from vpntk_jax.evaluation.scorers import chances, image_scorer
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.runtime import devices

BATCH_SIZE = 16

_RELATIVE_STEP = (
    8e-4  # Of the size of a channel's pretrained weights. At 3e-3 ResNet50 learns less.
)
_HEAD_STEP = 2.0  # Over the number of features.
_WARM_UP = 0.1
_IMAGES_FOR_THE_CENTRE = 128


class _Network(NamedTuple):
    backbone: Backbone
    kernel: Float[Array, "feature class"]
    bias: Float[Array, "class"]


class _Constants(NamedTuple):
    step_sizes: _Network
    centre: Float[Array, "feature"]
    spread: Float[Array, ""]


def fine_tuned(lessons: Lessons, backbone: Backbone, steps: int, seed: int) -> Predictor:
    """Batch norms keep their pretrained statistics. No checkpoint is chosen."""
    multi_label, count = lessons.classes.multi_label, len(lessons.classes.names)
    rows = np.random.default_rng(seed).choice(lessons.usable, _IMAGES_FOR_THE_CENTRE)
    pixels, batch_size = np.asarray(lessons.pixels[rows]), devices.batch_size(lessons.size**2, 128)
    features = in_batches(functools.partial(_features, backbone), pixels, batch_size)
    state, constants = _start(backbone, features, count)
    for batches in lessons.batches(steps, BATCH_SIZE, seed, "Fine-tuning"):
        state = _steps(jax.block_until_ready(state), constants, batches, steps, multi_label)
    network = state[0]

    def program(batch: Any) -> Array:
        found = _features(network.backbone, batch["pixels"])
        return chances(_logits(network, constants, found), multi_label)

    return image_scorer(program, lessons.size, 3)


@jax.jit
def _features(backbone: Backbone, pixels: Array) -> Float[Array, "batch feature"]:
    return backbone.features(to_signed(pixels))


def _logits(network: _Network, constants: _Constants, features: Array) -> Array:
    return (features - constants.centre) / constants.spread @ network.kernel + network.bias


@jax.jit(static_argnames="classes")
def _start(backbone: Backbone, features: Array, classes: int) -> tuple[tuple, _Constants]:
    """The head starts at zero, so that a random one does not wear down the pretrained weights."""
    width, centre = features.shape[1], features.mean(axis=0)
    network = _Network(backbone, jnp.zeros((width, classes)), jnp.zeros(classes))
    head_sizes = jnp.float32(_HEAD_STEP / width), jnp.float32(0.02)
    sizes = _Network(jax.tree.map(_step_size, backbone), *head_sizes)
    spread = jnp.maximum((features - centre).std(), 1e-6)
    return (network, _ADAM.init(network)), _Constants(sizes, centre, spread)


def _step_size(weights: Array) -> Array:
    """Norms and layer scales are folded into the kernels, whose channels then differ in size by
    orders of magnitude. One step size for all would wipe out the small ones."""
    inputs = tuple(range(weights.ndim - 1)) or None
    return _RELATIVE_STEP * jnp.sqrt(jnp.mean(weights**2, axis=inputs))


_ADAM = optax.scale_by_adam()


@jax.jit(static_argnames="multi_label", donate_argnames="state")
def _steps(
    state: tuple, constants: _Constants, batches: Batches, total: int, multi_label: bool
) -> tuple:
    def step(state: tuple, pixels: Array, targets: Array) -> tuple:
        def loss(network: _Network) -> Array:
            logits = _logits(network, constants, network.backbone.features(to_signed(pixels)))
            return cross_entropy(logits, targets, multi_label)

        network, moments = state
        done = (moments.count + 0.5) / total
        pace = jnp.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        directions, moments = _ADAM.update(jax.grad(loss)(network), moments)
        network = jax.tree.map(
            lambda value, way, size: value - pace * size * way,
            network,
            directions,
            constants.step_sizes,
        )
        return network, moments

    return through(step, state, batches)
