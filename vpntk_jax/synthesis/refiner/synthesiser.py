"""The synthesiser that draws layouts from the released structure, and refines them."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from vpntk_jax.disk import storage
from vpntk_jax.embedding.views import Views
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.models.layers import Maps, average_pool
from vpntk_jax.presets.quality import Effort, Quality
from vpntk_jax.runtime import devices
from vpntk_jax.synthesis.layouts import Structures, structures_in, structures_of
from vpntk_jax.synthesis.matching import Look, Matching, matching
from vpntk_jax.synthesis.parameters import Parameters, parameters_in
from vpntk_jax.synthesis.protocol import FitState, Gives, Order, Task
from vpntk_jax.synthesis.refiner import network
from vpntk_jax.synthesis.refiner.pooling import apartness, pooled
from vpntk_jax.synthesis.sampling import Drawer, draw_samples

# A penalty on changes to the layout. Without it, colours drift and contrast runs away. Four
# times as much loses detail, and cost chest X-rays nearly 3 points.
_ANCHOR, _ANCHOR_SIDE = 1.0, 16
_CLASS_SHIFT = 1.0


@flax.struct.dataclass
class Refiner:
    """A `Trainable`."""

    structures: Structures
    groups: int = flax.struct.field(pytree_node=False)
    size: int = flax.struct.field(pytree_node=False)
    channels: int = flax.struct.field(pytree_node=False)

    def start(self, key: Array) -> Parameters:
        side, channels = self.structures.shape
        shifts = {"shift": jnp.zeros((self.groups, network.LATENT), jnp.float32)}
        return Parameters(shifts, network.first_weights(self.size, side, channels, key))

    def paint(
        self, trained: Parameters, key: Array, labels: Int[Array, "batch"]
    ) -> tuple[Maps, Float[Array, ""]]:
        """Images, and how far they strayed from their layouts."""
        layout_key, latent_key, noise_key = jax.random.split(key, 3)
        layouts, places = self.structures.draw(layout_key, labels)
        latents = jax.random.normal(latent_key, (len(labels), network.LATENT))
        latents += _CLASS_SHIFT * trained.latent["shift"][labels]
        images = network.refine(trained.shared, layouts, places, latents, noise_key, self.size)
        change = average_pool(images, _ANCHOR_SIDE) - average_pool(layouts, _ANCHOR_SIDE)
        # A structure of grey images has one channel, whatever the release has.
        return jnp.broadcast_to(images, (*images.shape[:3], self.channels)), jnp.mean(change**2)

    def views(
        self, trained: Parameters, key: Array, classes: Int[Array, "class"], each: int, look: Look
    ) -> tuple[Views, Float[Array, ""]]:
        images, strayed = self.paint(trained, key, devices.split_everywhere(classes.repeat(each)))
        return look(devices.split_everywhere(images)), _ANCHOR * strayed


@dataclasses.dataclass(frozen=True)
class Refined:
    gives: ClassVar[Gives] = "images"
    summary: ClassVar[str] = (
        "Samples are layouts from the released structure, with detail from a refiner."
    )

    structures: Structures
    weights: Parameters

    @staticmethod
    def effort(quality: Quality, size: int) -> Effort:
        return quality.refining(size)

    @staticmethod
    def kernel(task: Task) -> Matching:
        embedding, groups = task.releases.settings, len(task.releases.counts)
        structures = structures_of(task.releases)
        kernel = matching(task, Refiner(structures, groups, embedding.size, embedding.channels))
        if (apart := apartness(structures.parts)) is None:
            return kernel
        targets = pooled(kernel.targets, task.releases.strengths, apart)
        return dataclasses.replace(kernel, targets=targets)

    @classmethod
    def of(cls, kernel: Any, state: FitState) -> Self:
        return cls(kernel.model.structures, jax.device_get(state.parameters))

    def sample(self, order: Order) -> Iterator[Sample]:
        fitted = order.fitted
        refiner = Refiner(self.structures, fitted.groups, fitted.size, fitted.channels)
        draw = functools.partial(_painted, refiner, self.weights)
        drawer = Drawer(draw, fitted.size, keep_highlights=True)
        return draw_samples(drawer, order)

    def store(self) -> dict[str, Any]:
        return storage.in_section("refiner", self.weights.stored()) | self.structures.stored()

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(structures_in(arrays), parameters_in(storage.section(arrays, "refiner")))


@jax.jit
def _painted(refiner: Refiner, weights: Parameters, key: Array, labels: Array) -> Maps:
    return refiner.paint(weights, key, labels)[0]
