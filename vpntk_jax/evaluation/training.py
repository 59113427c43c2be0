"""Trains a scoring classifier from scratch."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Int

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import all_pixels, batches
from vpntk_jax.data.classes import Classes
from vpntk_jax.data.pictures import to_signed
from vpntk_jax.errors import require_choice, require_integer
from vpntk_jax.evaluation.models import Model, SmallCnn, SmallImageResNet
from vpntk_jax.layers import Maps
from vpntk_jax.progress import progress
from vpntk_jax.quality import quality_named

# From images and their labels to a guess for each; −1 where the label is, or the image is unread.
Guesser = Callable[[ImageSource, np.ndarray], np.ndarray]

_MODELS: dict[str, type[Model]] = {"small": SmallCnn, "full": SmallImageResNet}
_MAX_SHIFT = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoringSettings:
    protocol: str
    width: int
    steps: int
    batch_size: int

    @property
    def description(self) -> str:
        model = "a small CNN" if self.protocol == "small" else "a ResNet18"
        return f"{model} trained from scratch on the synthetic images"


def scoring_settings(protocol: str, quality: str, steps: int | None) -> ScoringSettings:
    require_choice("protocol", protocol, _MODELS)
    preset = quality_named(quality)
    small = (preset.scoring_width, preset.scoring_steps, preset.scoring_batch_size)
    width, usual_steps, batch_size = small if protocol == "small" else (64, 20_000, 256)
    steps = usual_steps if steps is None else steps
    require_integer("steps", steps, 1, 1_000_000)
    return ScoringSettings(protocol=protocol, width=width, steps=int(steps), batch_size=batch_size)


def train_from_scratch(
    source: ImageSource, classes: Classes, settings: ScoringSettings, size: int, seed: int
) -> Guesser:
    """Guesses with the model of the last step; no checkpoint is chosen."""
    pixels, labels = all_pixels(source, classes.indices(source.labels), size=size, channels=3)
    model = _MODELS[settings.protocol](settings.width, len(classes.names), nnx.Rngs(seed))
    graph, (params, averages) = nnx.graphdef(model), nnx.state(model, nnx.Param, nnx.BatchStat)
    state = (params, averages, _optimiser(settings).init(params))  # type: ignore[arg-type]
    random, usable = np.random.default_rng(seed), np.flatnonzero(labels >= 0)
    # A Python loop: on a CPU this step is sixty times slower inside lax.fori_loop.
    for _ in progress(range(settings.steps), "Training the scoring network", settings.steps):
        rows = random.choice(usable, settings.batch_size)
        images = to_signed(_augmented(pixels[rows], random))
        state = _step(graph, settings, jax.block_until_ready(state), images, labels[rows])
    trained = nnx.merge(graph, *state[:2])

    def guess(source: ImageSource, labels: np.ndarray) -> np.ndarray:
        read = batches(source, labels, size=size, channels=3, batch_size=128, title="Scoring")
        guesses = [
            np.where(b.labels >= 0, _classify(trained, to_signed(b.pixels)), -1) for b in read
        ]
        return np.concatenate(guesses)[: len(labels)]

    return guess


@jax.jit
def _classify(model: Model, images: Maps) -> Int[Array, "batch"]:
    return model(images, training=False).argmax(axis=-1)


@jax.jit(static_argnames=("graph", "settings"))
def _step(
    graph: nnx.GraphDef, settings: ScoringSettings, state: tuple, images: Maps, labels: Array
) -> tuple:
    params, averages, optimiser = state

    def loss(params: nnx.State) -> tuple[Array, nnx.State]:
        model = nnx.merge(graph, params, averages, copy=True)
        logits = model(images, training=True)
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), 0.1)
        return optax.softmax_cross_entropy(logits, wanted).mean(), nnx.state(model, nnx.BatchStat)

    gradients, averages = jax.grad(loss, has_aux=True)(params)
    updates, optimiser = _optimiser(settings).update(gradients, optimiser, params)
    return optax.apply_updates(params, updates), averages, optimiser


def _optimiser(settings: ScoringSettings) -> optax.GradientTransformation:
    return optax.adamw(optax.linear_schedule(3e-3, 0, settings.steps), weight_decay=0.05)


def _augmented(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Flips, and shifts with mirrored edges."""
    count, side = pixels.shape[:2]
    padded = np.pad(pixels, [(0, 0), *[(_MAX_SHIFT, _MAX_SHIFT)] * 2, (0, 0)], "reflect")
    corners = random.integers(2 * _MAX_SHIFT + 1, size=(count, 2))
    directions = random.choice([1, -1], count)
    return np.stack(
        [
            image[y : y + side, x : x + side][:, ::direction]
            for image, (y, x), direction in zip(padded, corners, directions, strict=True)
        ]
    )
