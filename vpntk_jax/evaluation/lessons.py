"""What a scoring network learns from: images on the device, their batches, and the loss."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, UInt8

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import all_pixels
from vpntk_jax.data.labels.classes import Classes, present
from vpntk_jax.runtime.progress import progress

# Pixels and targets, each by step and then by image.
Batches = tuple[UInt8[Array, "step batch side side 3"], Array]
State = TypeVar("State")

_MAX_SHIFT = 3
_SMOOTHING = 0.1
# On a CPU a step is sixty times slower inside a compiled loop. An accelerator starves without one.
_STEPS_AT_ONCE = {"gpu": 20, "tpu": 20}


class Lessons(NamedTuple):
    pixels: UInt8[Array, "image side side 3"]
    targets: Array  # A class's index, a row of findings, or a row of probabilities.
    usable: Int[np.ndarray, "row"]  # The images that have a label and could be read.
    classes: Classes

    @property
    def size(self) -> int:
        return self.pixels.shape[1]

    def with_probabilities(self, probabilities: Float[np.ndarray, "image class"]) -> "Lessons":
        return self._replace(targets=jnp.asarray(probabilities, jnp.float32))

    def batches(self, steps: int, batch_size: int, seed: int, title: str) -> Iterator[Batches]:
        """As many steps at a time as suits the device."""
        random = np.random.default_rng(seed)
        at_once = math.gcd(steps, _STEPS_AT_ONCE.get(jax.default_backend(), 1))
        for number in progress(range(steps), title, steps):
            if number % at_once == 0:
                draws = np.stack([_draws(random, self.usable, batch_size) for _ in range(at_once)])
                yield _augmented(self.pixels, self.targets, draws)


def lessons_of(source: ImageSource, classes: Classes, size: int) -> Lessons:
    pixels, labels = all_pixels(source, classes.indices(source.labels), size=size, channels=3)
    return Lessons(
        jnp.asarray(pixels), jnp.asarray(labels), np.flatnonzero(present(labels)), classes
    )


def cross_entropy(logits: Float[Array, "batch class"], targets: Array, multi_label: bool) -> Array:
    if multi_label:
        return optax.sigmoid_binary_cross_entropy(logits, targets.astype(logits.dtype)).mean()
    if targets.ndim == 1:
        targets = optax.smooth_labels(jax.nn.one_hot(targets, logits.shape[-1]), _SMOOTHING)
    return optax.softmax_cross_entropy(logits, targets).mean()


def through(step: Callable[[State, Array, Array], State], state: State, batches: Batches) -> State:
    """Inside `jit`: one step for each batch."""
    if len(batches[0]) == 1:
        return step(state, batches[0][0], batches[1][0])
    return jax.lax.scan(lambda state, batch: (step(state, *batch), None), state, batches)[0]


def _draws(random: np.random.Generator, usable: np.ndarray, count: int) -> np.ndarray:
    """For each image of a batch: its row, the corner of its crop, and its direction."""
    rows, corners = (
        random.choice(usable, count),
        random.integers(2 * _MAX_SHIFT + 1, size=(count, 2)),
    )
    return np.column_stack([rows, corners, random.choice([1, -1], count)]).astype(np.int32)


@jax.jit
def _augmented(
    pixels: UInt8[Array, "image side side 3"], targets: Array, draws: Int[Array, "step batch 4"]
) -> Batches:
    """Flips, and shifts with mirrored edges.

    Compiled apart from the steps, which then serve data of any length.
    """
    rows, top, left, directions = jnp.split(draws, 4, axis=-1)
    last = pixels.shape[1] - 1
    places = jnp.arange(last + 1)
    down, across = top + places, left + jnp.where(directions > 0, places, last - places)
    y, x = (last - jnp.abs(last - jnp.abs(shifted - _MAX_SHIFT)) for shifted in (down, across))
    return pixels[rows[..., None], y[..., None], x[..., None, :]], targets[rows[..., 0]]
