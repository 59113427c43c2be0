"""Fits prompts to a release, as a pure `init` and `step`. Nothing here sees private data."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from vpntk_jax import devices
from vpntk_jax.embedding.embedder import Embedder, embed, embed_views
from vpntk_jax.embedding.views import MAX_SHIFT
from vpntk_jax.generators.base import Generator
from vpntk_jax.methods import POOLED_VIEW
from vpntk_jax.synthesis.loss import Target, embedding_loss
from vpntk_jax.synthesis.prompts import Prompts, draw_latents, render

_WARM_UP_STEPS = 20
_REPULSION_RAMP = 60
_LATENT_PENALTY = 1.0  # Keeps latents where the generator was trained.


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSettings:
    steps: int
    classes_per_step: int
    images_per_step: int
    latent_step_size: float
    shared_step_size: float
    site: str = "layers"
    mapping: str = "learned"
    loss: str = "mmd"
    kappa: float = 1.0  # A prompt p has the effect κ p.
    alpha: float = 0.0  # The weight of ‖p‖².
    ntk: str = "fast"
    seed: int = 0


class Problem(NamedTuple):
    """All that stays frozen during a fit."""

    generator: Generator
    embedder: Embedder
    targets: dict[str, Target]
    start: Prompts
    # Feature prompts change no image, so the images' features are computed once.
    features: Float[Array, "class image feature"] | None = None


class FitState(NamedTuple):
    step: Int[Array, ""]
    prompts: Prompts  # The part that is trained, with κ applied.
    optimiser: optax.OptState
    losses: Float[Array, "step"]


@jax.jit(static_argnames="settings")
def init(problem: Problem, settings: FitSettings) -> FitState:
    prompts = jax.tree.map(jnp.copy, problem.start.at(settings.site))
    state = _optimiser(settings).init(prompts)
    return FitState(jnp.zeros((), jnp.int32), prompts, state, jnp.zeros(settings.steps))


@jax.jit(static_argnames=("settings", "channels"), donate_argnames="state")
def step(problem: Problem, state: FitState, settings: FitSettings, channels: int) -> FitState:
    """One update. Its randomness follows from the step's number, so a resumed fit is the same."""
    key = jax.random.fold_in(jax.random.key(settings.seed), state.step)
    # Far from the data its pull is weak, and images that repel each other at once never arrive.
    repulsion = jnp.minimum(state.step / min(_REPULSION_RAMP, settings.steps / 3), 1) ** 2
    value, gradients = jax.value_and_grad(loss)(
        state.prompts, problem, key, repulsion, settings, channels
    )
    updates, optimiser = _optimiser(settings).update(gradients, state.optimiser)
    prompts = jax.tree.map(jnp.add, state.prompts, updates)
    losses = state.losses.at[state.step].set(value)
    return devices.on_every_device(FitState(state.step + 1, prompts, optimiser, losses))


def loss(
    trained: Prompts,
    problem: Problem,
    key: Array,
    repulsion: Array,
    settings: FitSettings,
    channels: int,
) -> Float[Array, ""]:
    prompts, class_count = problem.start.updated(trained), len(problem.start.latent["shift"])
    class_key, draw_key, shift_key = jax.random.split(key, 3)
    classes = jax.random.permutation(class_key, class_count)[: settings.classes_per_step]
    per_class = settings.images_per_step // len(classes)
    labels, penalty = classes.repeat(per_class), jnp.zeros(())
    if problem.features is not None:
        rows = jax.random.randint(draw_key, labels.shape, 0, problem.features.shape[1])
        pooled = problem.features[labels, rows] + prompts.latent["feature"][labels]
        _, statistics, networks = problem.embedder
        gradients = embed_views(statistics, networks, {POOLED_VIEW: pooled[:, None]}, settings.ntk)
    else:
        latents = devices.split_everywhere(draw_latents(draw_key, prompts, classes, per_class))
        images = render(problem.generator, prompts, latents, labels, channels)
        shifts = jax.random.randint(shift_key, (len(images), 2), -MAX_SHIFT, MAX_SHIFT + 1)
        gradients = embed(problem.embedder, images, shifts, settings.ntk)
        if "modes" in trained.latent:
            penalty = _LATENT_PENALTY * jnp.mean((jnp.mean(latents**2, axis=1) - 1) ** 2)
    if settings.alpha:
        moved = optax.tree.sub(trained, problem.start.at(settings.site))
        square_norm = optax.tree.norm(moved, squared=True) / settings.kappa**2
        penalty += settings.alpha * square_norm / class_count
    return embedding_loss(gradients, problem.targets, classes, repulsion, settings.loss) + penalty


def _optimiser(settings: FitSettings) -> optax.GradientTransformation:
    def adam(step_size: float) -> optax.GradientTransformation:
        def schedule(count: Array) -> Array:
            warm_up = jnp.minimum((count + 1) / _WARM_UP_STEPS, 1)
            decay = jnp.minimum(2 * (1 - count / settings.steps), 1)
            # Adam ignores its gradients' scale, so steps of η on p are steps of κ η on κ p.
            return settings.kappa * step_size * warm_up * decay

        return optax.adam(schedule, b1=0.9, b2=0.99)  # type: ignore[arg-type]

    return optax.partition(
        {"latent": adam(settings.latent_step_size), "shared": adam(settings.shared_step_size)},
        Prompts("latent", "shared"),  # type: ignore[arg-type]
    )
