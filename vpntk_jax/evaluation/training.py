"""Trains a scoring classifier from scratch."""

import dataclasses
import functools
import math
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, UInt8

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import all_pixels
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.labels.classes import Classes, present
from vpntk_jax.errors import require_choice, require_integer
from vpntk_jax.evaluation.models import Model, SmallCnn, SmallImageResNet
from vpntk_jax.evaluation.outcomes import Predictor
from vpntk_jax.evaluation.scorers import chances, image_scorer
from vpntk_jax.presets.quality import quality_named
from vpntk_jax.privacy.row_check import RowProgram
from vpntk_jax.runtime.progress import progress

_MODELS: dict[str, type[Model]] = {"small": SmallCnn, "full": SmallImageResNet}
_MAX_SHIFT = 3
_STEP_SIZE = optax.linear_schedule(3e-3, 0, 1)  # By the share of the steps that is done.
# On a CPU a step is sixty times slower inside a compiled loop. An accelerator starves without one.
_STEPS_AT_ONCE = {"gpu": 20, "tpu": 20}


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


def train_scorer(
    source: ImageSource, classes: Classes, settings: ScoringSettings, size: int, seed: int
) -> Predictor:
    """A softmax, or a sigmoid for each finding. No checkpoint is chosen."""
    pixels, targets, usable = _on_device(source, classes, size)
    recipe = _Recipe(settings.protocol, settings.width, len(classes.names))
    state, random = _start(recipe, jax.random.key(seed)), np.random.default_rng(seed)
    at_once = math.gcd(settings.steps, _STEPS_AT_ONCE.get(jax.default_backend(), 1))
    for number in progress(range(settings.steps), "Training the scoring network", settings.steps):
        if number % at_once == 0:
            draws = np.stack([_draws(random, usable, settings.batch_size) for _ in range(at_once)])
            crops = _augmented(pixels, targets, draws)
            state = _steps(recipe, jax.block_until_ready(state), crops, settings.steps)
    program = RowProgram(_scoring_network, state, recipe=recipe, multi_label=classes.multi_label)
    return image_scorer(program, size, 3)


def _on_device(source: ImageSource, classes: Classes, size: int) -> tuple[Array, Array, np.ndarray]:
    """The pixels, their labels or findings, and the rows that could be read."""
    pixels, labels = all_pixels(source, classes.indices(source.labels), size=size, channels=3)
    return jax.device_put(pixels), jax.device_put(labels), np.flatnonzero(present(labels))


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
) -> tuple[UInt8[Array, "step batch side side 3"], Array]:
    """Flips, and shifts with mirrored edges.

    Compiled apart from the steps, which then serve data of any length.
    """
    rows, top, left, directions = jnp.split(draws, 4, axis=-1)
    last = pixels.shape[1] - 1
    places = jnp.arange(last + 1)
    down, across = top + places, left + jnp.where(directions > 0, places, last - places)
    y, x = (last - jnp.abs(last - jnp.abs(shifted - _MAX_SHIFT)) for shifted in (down, across))
    return pixels[rows[..., None], y[..., None], x[..., None, :]], targets[rows[..., 0]]


class _Recipe(NamedTuple):
    protocol: str
    width: int
    classes: int

    def build(self, seed: int | Array) -> tuple[nnx.GraphDef, tuple]:
        model = _MODELS[self.protocol](self.width, self.classes, nnx.Rngs(seed))
        graph, params, averages = nnx.split(model, nnx.Param, nnx.BatchStat)  # type: ignore[misc]
        return graph, (params, averages, _optimiser(1).init(params))  # type: ignore[arg-type]


@functools.cache
def _form(recipe: _Recipe) -> tuple[nnx.GraphDef, Any]:
    """States are kept flat: walking NNX's trees at each call costs more than a GPU's step."""
    graph, state = jax.eval_shape(lambda: recipe.build(0))
    return graph, jax.tree.structure(state)


@jax.jit(static_argnames="recipe")
def _start(recipe: _Recipe, key: Array) -> list[Array]:
    return jax.tree.leaves(recipe.build(key)[1])


@jax.jit(static_argnames="recipe", donate_argnames="state")
def _steps(recipe: _Recipe, state: list[Array], crops: tuple, total: int) -> list[Array]:
    graph, layout = _form(recipe)

    def step(state: list[Array], batch: tuple) -> tuple[list[Array], None]:
        (params, averages, optimiser), (pixels, targets) = layout.unflatten(state), batch

        def loss(params: nnx.State) -> tuple[Array, nnx.State]:
            model = nnx.merge(graph, params, averages, copy=True)
            logits = model(to_signed(pixels), training=True)
            return _loss(logits, targets), nnx.state(model, nnx.BatchStat)

        gradients, averages = jax.grad(loss, has_aux=True)(params)
        updates, optimiser = _optimiser(total).update(gradients, optimiser, params)
        return jax.tree.leaves((optax.apply_updates(params, updates), averages, optimiser)), None

    if len(crops[0]) == 1:
        return step(state, jax.tree.map(operator.itemgetter(0), crops))[0]
    return jax.lax.scan(step, state, crops)[0]


def _loss(logits: Float[Array, "batch class"], targets: Array) -> Array:
    if targets.ndim == 2:
        return optax.sigmoid_binary_cross_entropy(logits, targets.astype(logits.dtype)).mean()
    wanted = optax.smooth_labels(jax.nn.one_hot(targets, logits.shape[-1]), 0.1)
    return optax.softmax_cross_entropy(logits, wanted).mean()


def _optimiser(steps: int) -> optax.GradientTransformation:
    return optax.adamw(lambda done: _STEP_SIZE(done / steps), weight_decay=0.05)


def _scoring_network(
    state: list[Array], batch: Any, *, recipe: _Recipe, multi_label: bool
) -> Array:
    graph, layout = _form(recipe)
    model = nnx.merge(graph, *layout.unflatten(state)[:2])
    return chances(model(to_signed(batch["pixels"]), training=False), multi_label)
