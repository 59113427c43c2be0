"""Fits prompts to a release, as a pure `init` and `step`. Nothing here sees private data."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from vpntk_jax.embedding.embedder import Embedder, embed
from vpntk_jax.embedding.views import MAX_SHIFT
from vpntk_jax.generators.base import Generator
from vpntk_jax.synthesis.loss import Target, embedding_loss
from vpntk_jax.synthesis.prompts import Prompts, draw_latents, initial_prompts, render

_WARM_UP_STEPS = 20
_REPULSION_RAMP = 60


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSettings:
    steps: int
    classes_per_step: int
    images_per_step: int
    latent_step_size: float
    shared_step_size: float
    latent_penalty: float = 1.0  # Keeps latents where the generator was trained.
    ntk: str = "fast"
    seed: int = 0


class Problem(NamedTuple):
    """All that stays frozen during a fit."""

    generator: Generator
    embedder: Embedder
    targets: dict[str, Target]

    @property
    def class_count(self) -> int:
        return len(next(iter(self.targets.values())).means)


class FitState(NamedTuple):
    step: Int[Array, ""]
    prompts: Prompts
    optimiser: optax.OptState
    losses: Float[Array, "step"]


@functools.partial(jax.jit, static_argnames="settings")
def init(problem: Problem, settings: FitSettings) -> FitState:
    prompts = initial_prompts(_keys(settings)[0], problem.generator, problem.class_count)
    state = _optimiser(settings).init(prompts)  # type: ignore[arg-type]
    return FitState(jnp.zeros((), jnp.int32), prompts, state, jnp.zeros(settings.steps))


@functools.partial(jax.jit, static_argnames=("settings", "channels"))
def step(problem: Problem, state: FitState, settings: FitSettings, channels: int) -> FitState:
    """One update. Its randomness follows from the step's number, so a resumed fit is the same."""
    key = jax.random.fold_in(_keys(settings)[1], state.step)
    # Far from the data its pull is weak, and images that repel each other at once never arrive.
    repulsion = jnp.minimum(state.step / min(_REPULSION_RAMP, settings.steps / 3), 1) ** 2
    loss, gradients = jax.value_and_grad(_loss)(
        state.prompts, problem, key, repulsion, settings, channels
    )
    updates, optimiser = _optimiser(settings).update(gradients, state.optimiser)
    prompts = jax.tree.map(jnp.add, state.prompts, updates)
    return FitState(state.step + 1, prompts, optimiser, state.losses.at[state.step].set(loss))


def _loss(
    prompts: Prompts,
    problem: Problem,
    key: Array,
    repulsion: Array,
    settings: FitSettings,
    channels: int,
) -> Float[Array, ""]:
    class_key, latent_key, shift_key = jax.random.split(key, 3)
    classes = jax.random.permutation(class_key, problem.class_count)[: settings.classes_per_step]
    latents = draw_latents(latent_key, prompts, classes, settings.images_per_step // len(classes))
    images = render(problem.generator, prompts, latents, channels)
    shifts = jax.random.randint(shift_key, (len(images), 2), -MAX_SHIFT, MAX_SHIFT + 1)
    gradients = embed(problem.embedder, images, shifts, settings.ntk)
    penalty = jnp.mean((jnp.mean(latents**2, axis=1) - 1) ** 2)
    return (
        embedding_loss(gradients, problem.targets, classes, repulsion)
        + settings.latent_penalty * penalty
    )


def _optimiser(settings: FitSettings) -> optax.GradientTransformation:
    def adam(step_size: float) -> optax.GradientTransformation:
        def schedule(count: Array) -> Array:
            warm_up = jnp.minimum((count + 1) / _WARM_UP_STEPS, 1)
            return step_size * warm_up * jnp.minimum(2 * (1 - count / settings.steps), 1)

        return optax.adam(schedule, b1=0.9, b2=0.99)  # type: ignore[arg-type]

    return optax.partition(
        {"latent": adam(settings.latent_step_size), "shared": adam(settings.shared_step_size)},
        Prompts("latent", "shared"),  # type: ignore[arg-type]
    )


def _keys(settings: FitSettings) -> Array:
    return jax.random.split(jax.random.key(settings.seed))
