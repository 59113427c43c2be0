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
from vpntk_jax.synthesis.loss import (
    Recent,
    Target,
    class_sums,
    embedding_loss,
    no_recent_images,
    remembered,
)
from vpntk_jax.synthesis.optimiser import optimiser
from vpntk_jax.synthesis.prompts import Prompts, draw_latents, render

_MOMENTUM = 0.9
_REPULSION_RAMP = 30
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
    memory: float = 0.0  # What an image of the last step is worth, against one of this step.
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
    recent: Recent | None
    losses: Float[Array, "step"]


@jax.jit(static_argnames="settings")
def init(problem: Problem, settings: FitSettings) -> FitState:
    prompts = jax.tree.map(jnp.copy, problem.start.at(settings.site))
    state = _optimiser(settings).init(prompts)
    recent = no_recent_images(problem.targets) if settings.memory else None
    return FitState(jnp.zeros((), jnp.int32), prompts, state, recent, jnp.zeros(settings.steps))


@jax.jit(static_argnames=("settings", "channels"), donate_argnames="state")
def step(problem: Problem, state: FitState, settings: FitSettings, channels: int) -> FitState:
    """One update. Its randomness follows from the step's number, so a resumed fit is the same."""
    key = jax.random.fold_in(jax.random.key(settings.seed), state.step)
    # Far from the data its pull is weak, and images that repel each other at once never arrive.
    repulsion = jnp.minimum(state.step / min(_REPULSION_RAMP, settings.steps / 3), 1) ** 2
    (value, recent), gradients = jax.value_and_grad(loss, has_aux=True)(
        state.prompts, problem, state.recent, key, repulsion, settings, channels
    )
    updates, moments = _optimiser(settings).update(gradients, state.optimiser)
    prompts = jax.tree.map(jnp.add, state.prompts, updates)
    losses = state.losses.at[state.step].set(value)
    return devices.on_every_device(FitState(state.step + 1, prompts, moments, recent, losses))


def loss(
    trained: Prompts,
    problem: Problem,
    recent: Recent | None,
    key: Array,
    repulsion: Array,
    settings: FitSettings,
    channels: int,
) -> tuple[Float[Array, ""], Recent | None]:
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
    batch = class_sums(gradients, len(classes))
    value = embedding_loss(batch, problem.targets, classes, recent, repulsion, settings.loss)
    return value + penalty, recent and remembered(recent, batch, classes, settings.memory)


def _optimiser(settings: FitSettings) -> optax.GradientTransformation:
    # Adam ignores its gradients' scale, so steps of η on p are steps of κ η on κ p.
    latent, shared = settings.latent_step_size, settings.shared_step_size
    momentum = 0.0 if settings.memory else _MOMENTUM  # Two lags together would oscillate.
    return optimiser(settings.steps, settings.kappa * latent, settings.kappa * shared, momentum)
