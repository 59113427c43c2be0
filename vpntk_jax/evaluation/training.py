"""Trains a scoring classifier from scratch."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import optax
from flax import nnx
from jaxtyping import Array

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.errors import require_choice, require_integer
from vpntk_jax.evaluation.lessons import Batches, Lessons, cross_entropy, lessons_of, through
from vpntk_jax.evaluation.models import Model, SmallCnn, SmallImageResNet
from vpntk_jax.evaluation.outcomes import Predictor
from vpntk_jax.evaluation.scorers import chances, image_scorer
from vpntk_jax.presets.quality import quality_named
from vpntk_jax.privacy.row_check import RowProgram

_MODELS: dict[str, type[Model]] = {"small": SmallCnn, "full": SmallImageResNet}
_STEP_SIZE = optax.linear_schedule(3e-3, 0, 1)  # By the share of the steps that is done.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoringSettings:
    protocol: str
    width: int
    steps: int
    batch_size: int

    @property
    def description(self) -> str:
        return f"{self.network} trained from scratch on the synthetic images"

    @property
    def network(self) -> str:
        return "a small CNN" if self.protocol == "small" else "a ResNet18"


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
    return from_scratch(lessons_of(source, classes, size), settings, seed)


def from_scratch(lessons: Lessons, settings: ScoringSettings, seed: int) -> Predictor:
    """A softmax, or a sigmoid for each finding. No checkpoint is chosen."""
    classes, steps = lessons.classes, settings.steps
    recipe = _Recipe(settings.protocol, settings.width, len(classes.names), classes.multi_label)
    state = _start(recipe, jax.random.key(seed))
    for batches in lessons.batches(steps, settings.batch_size, seed, "Training from scratch"):
        state = _steps(recipe, jax.block_until_ready(state), batches, steps)
    return image_scorer(RowProgram(_scoring_network, state, recipe=recipe), lessons.size, 3)


class _Recipe(NamedTuple):
    protocol: str
    width: int
    classes: int
    multi_label: bool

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
def _steps(recipe: _Recipe, state: list[Array], batches: Batches, total: int) -> list[Array]:
    graph, layout = _form(recipe)

    def step(state: list[Array], pixels: Array, targets: Array) -> list[Array]:
        params, averages, optimiser = layout.unflatten(state)

        def loss(params: nnx.State) -> tuple[Array, nnx.State]:
            model = nnx.merge(graph, params, averages, copy=True)
            logits = model(to_signed(pixels), training=True)
            return cross_entropy(logits, targets, recipe.multi_label), nnx.state(
                model, nnx.BatchStat
            )

        gradients, averages = jax.grad(loss, has_aux=True)(params)
        updates, optimiser = _optimiser(total).update(gradients, optimiser, params)
        return jax.tree.leaves((optax.apply_updates(params, updates), averages, optimiser))

    return through(step, state, batches)


def _optimiser(steps: int) -> optax.GradientTransformation:
    return optax.adamw(lambda done: _STEP_SIZE(done / steps), weight_decay=0.05)


def _scoring_network(state: list[Array], batch: Any, *, recipe: _Recipe) -> Array:
    graph, layout = _form(recipe)
    model = nnx.merge(graph, *layout.unflatten(state)[:2])
    return chances(model(to_signed(batch["pixels"]), training=False), recipe.multi_label)
