"""How the built-in generators were trained, as `init` and `step`. See weights/README.md."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from vpntk_jax.models.generators import discriminators, instance64, plain32
from vpntk_jax.models.generators.base import Generator

Weights = dict[str, Array]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    size: int
    generator: Callable[[Weights], Generator]
    discriminator: Callable[[Weights, Array, Array], Array]
    shapes: tuple[Callable[[], Mapping[str, tuple[int, ...]]], ...]  # Of those two.
    steps: int
    step_size: float
    last_step_size: float  # As a share, reached over the last 40 % of the steps.
    gradient_penalty: float
    average_decay: float


RECIPES = {
    "plain32": Recipe(
        size=32,
        generator=plain32.Plain32,
        discriminator=discriminators.plain,
        shapes=(plain32.tensor_shapes, discriminators.plain_shapes),
        steps=14_000,
        step_size=8e-3,
        last_step_size=1.0,
        gradient_penalty=0.05,
        average_decay=0.995,
    ),
    "instance64": Recipe(
        size=64,
        generator=lambda weights: instance64.Instance64(weights, jnp.zeros(0)),
        discriminator=discriminators.residual,
        shapes=(instance64.tensor_shapes, discriminators.residual_shapes),
        steps=75_750,
        step_size=6e-3,
        last_step_size=0.1,
        gradient_penalty=0.1,
        average_decay=0.999,
    ),
}


class State(NamedTuple):
    step: Array
    players: tuple[Weights, Weights]  # Generator and discriminator, at unit scale.
    optimiser: optax.OptState
    average: Weights


def scaled(weights: Mapping[str, Any], dtype: Any) -> dict[str, Any]:
    """Kernels are kept at unit scale, so that one step size suits them all."""

    def gain(name: str, shape: tuple[int, ...]) -> float:
        # Modulations and the colours start gently, or the first images would be saturated.
        gentle = 0.25 if "film" in name or name.startswith("rgb") else 1.0
        return gentle * math.sqrt(2 / math.prod(shape[:-1])) if len(shape) > 1 else 1.0

    return {name: (w * gain(name, w.shape)).astype(dtype) for name, w in weights.items()}


def optimiser_of(recipe: Recipe) -> optax.GradientTransformation:
    falling = round(0.4 * recipe.steps)
    last = recipe.step_size * recipe.last_step_size
    schedule = optax.linear_schedule(recipe.step_size, last, falling, recipe.steps - falling)
    return optax.adam(schedule, b1=0.0, b2=0.99)


def init(recipe: Recipe, random: np.random.Generator) -> State:
    generator, discriminator = (
        {
            name: jnp.asarray(random.standard_normal(s, np.float32) * (len(s) > 1))
            for name, s in shapes().items()
        }
        for shapes in recipe.shapes
    )
    players = (generator, discriminator)
    return State(jnp.zeros(()), players, jax.jit(optimiser_of(recipe).init)(players), generator)


@jax.jit(static_argnames="recipe")
def step(
    recipe: Recipe, state: State, real: Array, latents: Array, leading: Array
) -> tuple[State, Array]:
    """Both players move at once, on the non-saturating loss with an R1 penalty."""
    dtype = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    real, latents, leading = (part.astype(dtype) for part in (real, latents, leading))

    def judge(weights: Weights, images: Array) -> Array:
        scores = recipe.discriminator(scaled(weights, dtype), images.astype(dtype), leading)
        return scores.astype(jnp.float32)

    def generator_loss(weights: Weights) -> tuple[Array, Array]:
        generator = recipe.generator(scaled(weights, dtype))
        prompts = {site: jnp.zeros(shape, dtype) for site, shape in generator.prompt_sites.items()}
        fake = generator(latents, prompts)
        return jax.nn.softplus(-judge(state.players[1], fake)).mean(), fake

    def discriminator_loss(weights: Weights, fake: Array) -> Array:
        scores, pull = jax.vjp(lambda images: judge(weights, images), real)
        slopes = pull(jnp.ones_like(scores))[0].astype(jnp.float32)
        penalty = recipe.gradient_penalty * jnp.sum(slopes**2) / len(real)
        return (jax.nn.softplus(-scores) + jax.nn.softplus(judge(weights, fake))).mean() + penalty

    (first, fake), by_generator = jax.value_and_grad(generator_loss, has_aux=True)(state.players[0])
    second, by_discriminator = jax.value_and_grad(discriminator_loss)(state.players[1], fake)
    updates, optimiser = optimiser_of(recipe).update(
        (by_generator, by_discriminator), state.optimiser
    )
    players: Any = optax.apply_updates(state.players, updates)
    decay = jnp.minimum(recipe.average_decay, state.step / (state.step + 9))  # Forgets the start.
    average: Any = optax.incremental_update(players[0], state.average, 1 - decay)
    return State(state.step + 1, players, optimiser, average), jnp.stack([first, second])
