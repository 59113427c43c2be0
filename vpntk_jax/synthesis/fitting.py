"""Fits any painter to a release, as a pure `init` and `step`. Nothing here sees sensitive data."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from vpntk_jax.embedding.embedder import Embedder, embed_views
from vpntk_jax.embedding.views import MAX_SHIFT, Views, image_views
from vpntk_jax.models.layers import Maps
from vpntk_jax.runtime import devices
from vpntk_jax.synthesis.loss import (
    Recent,
    Target,
    class_sums,
    embedding_loss,
    no_recent_images,
    remembered,
)
from vpntk_jax.synthesis.optimiser import optimiser
from vpntk_jax.synthesis.parameters import Parameters
from vpntk_jax.synthesis.settings import FitSettings

_MOMENTUM = 0.9
_REPULSION_RAMP = 30

Look = Callable[[Maps], Views]


class Painter(Protocol):
    """A pytree of all that a synthesiser keeps frozen."""

    def views(
        self, trained: Parameters, key: Array, classes: Int[Array, "class"], each: int, look: Look
    ) -> tuple[Views, Float[Array, ""]]:
        """The views of `each` fresh samples of every class in turn, and a penalty for the loss."""
        ...


class Problem(NamedTuple):
    painter: Painter
    embedder: Embedder
    targets: dict[str, Target]
    start: Parameters


class FitState(NamedTuple):
    step: Int[Array, ""]
    prompts: Parameters  # With κ applied.
    optimiser: optax.OptState
    recent: Recent | None
    losses: Float[Array, "step"]


@jax.jit(static_argnames="settings")
def init(start: Parameters, targets: dict[str, Target], settings: FitSettings) -> FitState:
    prompts = jax.tree.map(jnp.copy, start)
    state = _optimiser(settings).init(prompts)
    recent = no_recent_images(targets) if settings.memory else None
    return FitState(jnp.zeros((), jnp.int32), prompts, state, recent, jnp.zeros(settings.steps))


@jax.jit(static_argnames="settings", donate_argnames="state")
def step(problem: Problem, state: FitState, settings: FitSettings) -> FitState:
    """One update. Its randomness follows from the step's number, so a resumed fit is the same."""
    key = jax.random.fold_in(jax.random.key(settings.seed), state.step)
    # Far from the data its pull is weak, and images that repel each other at once never arrive.
    repulsion = jnp.minimum(state.step / min(_REPULSION_RAMP, settings.steps / 3), 1) ** 2
    (value, recent), gradients = jax.value_and_grad(loss, has_aux=True)(
        state.prompts, problem, state.recent, key, repulsion, settings
    )
    updates, moments = _optimiser(settings).update(gradients, state.optimiser)
    prompts = optax.apply_updates(state.prompts, updates)
    losses = state.losses.at[state.step].set(value)
    return devices.on_every_device(FitState(state.step + 1, prompts, moments, recent, losses))  # type: ignore[arg-type]


def loss(
    trained: Parameters,
    problem: Problem,
    recent: Recent | None,
    key: Array,
    repulsion: Array,
    settings: FitSettings,
) -> tuple[Float[Array, ""], Recent | None]:
    backbone, statistics, networks = problem.embedder
    class_count = len(next(iter(problem.targets.values())).means)
    class_key, draw_key, shift_key = jax.random.split(key, 3)
    classes = jax.random.permutation(class_key, class_count)[: settings.classes_per_step]

    def look(images: Maps) -> Views:
        shifts = jax.random.randint(shift_key, (len(images), 2), -MAX_SHIFT, MAX_SHIFT + 1)
        return image_views(backbone, images, shifts)

    each = settings.images_per_step // len(classes)
    views, penalty = problem.painter.views(trained, draw_key, classes, each, look)
    if settings.alpha:
        moved = optax.tree.norm(optax.tree.sub(trained, problem.start), squared=True)
        penalty += settings.alpha * moved / settings.kappa**2 / class_count
    batch = class_sums(embed_views(statistics, networks, views, settings.ntk), len(classes))
    value = embedding_loss(batch, problem.targets, classes, recent, repulsion, settings.loss)
    return value + penalty, recent and remembered(recent, batch, classes, settings.memory)


def _optimiser(settings: FitSettings) -> optax.GradientTransformation:
    # Adam ignores its gradients' scale, so steps of η on p are steps of κ η on κ p.
    latent, shared = settings.latent_step_size, settings.shared_step_size
    momentum = 0.0 if settings.memory else _MOMENTUM  # Two lags together would oscillate.
    return optimiser(settings.steps, settings.kappa * latent, settings.kappa * shared, momentum)
