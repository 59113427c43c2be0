"""The kernel that matches anything trainable to the released NTK embedding."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import flax.struct
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from vpntk_jax.embedding.views import MAX_SHIFT, Views, image_views
from vpntk_jax.models.layers import Maps
from vpntk_jax.synthesis.embedders import Embedders
from vpntk_jax.synthesis.loss import (
    Recent,
    Target,
    class_sums,
    embedding_loss,
    no_recent_images,
    remembered,
)
from vpntk_jax.synthesis.optimiser import usual_optimiser
from vpntk_jax.synthesis.parameters import Parameters
from vpntk_jax.synthesis.protocol import FitInfo, FitState, Task
from vpntk_jax.synthesis.settings import FitSettings

_REPULSION_RAMP = 30

Look = Callable[[Maps], Views]


class Trainable(Protocol):
    """A pytree of all that a synthesiser keeps frozen."""

    def start(self, key: Array) -> Parameters: ...

    def views(
        self, trained: Parameters, key: Array, classes: Int[Array, "class"], each: int, look: Look
    ) -> tuple[Views, Float[Array, ""]]:
        """The views of `each` fresh samples of every class in turn, and a penalty for the loss."""
        ...


class _Memory(NamedTuple):
    recent: Recent | None
    start: Parameters | None  # For α, which pulls towards it.


@flax.struct.dataclass
class Matching:
    """A `Kernel`. Its state holds κp, and its optimiser sees p."""

    model: Trainable
    embedders: Embedders
    targets: dict[str, Target]
    settings: FitSettings = flax.struct.field(pytree_node=False)
    optimiser: optax.GradientTransformation | None = flax.struct.field(pytree_node=False)
    ramp: int = flax.struct.field(pytree_node=False, default=_REPULSION_RAMP)

    def init(self, key: Array) -> FitState:
        start = self.model.start(key)
        memory = _Memory(
            no_recent_images(self.targets) if self.settings.memory else None,
            start if self.settings.alpha else None,
        )
        moments = self._optimiser().init(optax.tree.scale(1 / self.settings.kappa, start))
        return FitState(jnp.zeros((), jnp.int32), start, moments, memory)

    def step(self, key: Array, state: FitState) -> tuple[FitState, FitInfo]:
        # Far from the data its pull is weak, and images that repel each other at once never arrive.
        repulsion = jnp.minimum(state.step / min(self.ramp, self.settings.steps / 3), 1) ** 2
        (value, memory), gradients = jax.value_and_grad(self.loss, has_aux=True)(
            state.parameters, state.memory, key, repulsion
        )
        kappa = self.settings.kappa
        updates, moments = self._optimiser().update(
            optax.tree.scale(kappa, gradients),
            state.optimiser,
            optax.tree.scale(1 / kappa, state.parameters),
            value=value,
        )
        parameters = optax.apply_updates(state.parameters, optax.tree.scale(kappa, updates))
        return FitState(state.step + 1, parameters, moments, memory), FitInfo(value)

    def loss(
        self, trained: Parameters, memory: _Memory, key: Array, repulsion: Array
    ) -> tuple[Float[Array, ""], _Memory]:
        settings, recent = self.settings, memory.recent
        class_count = len(next(iter(self.targets.values())).means)
        class_key, draw_key, shift_key = jax.random.split(key, 3)
        classes = jax.random.permutation(class_key, class_count)[: settings.classes_per_step]

        def look(images: Maps) -> Views:
            shifts = jax.random.randint(shift_key, (len(images), 2), -MAX_SHIFT, MAX_SHIFT + 1)
            return image_views(self.embedders.backbone, images, shifts)

        each = settings.images_per_step // len(classes)
        views, penalty = self.model.views(trained, draw_key, classes, each, look)
        if settings.alpha:
            moved = optax.tree.norm(optax.tree.sub(trained, memory.start), squared=True)
            penalty += settings.alpha * moved / settings.kappa**2 / class_count
        batch = class_sums(self.embedders.embed(views, settings.ntk), len(classes))
        value = embedding_loss(batch, self.targets, classes, recent, repulsion, settings.loss)
        recent = recent and remembered(recent, batch, classes, settings.memory)
        return value + penalty, memory._replace(recent=recent)

    def _optimiser(self) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(self.optimiser or usual_optimiser(self.settings))


def matching(task: Task, model: Trainable) -> Matching:
    releases = task.releases
    return Matching(model, releases.embedders, releases.targets, task.settings, task.optimiser)
