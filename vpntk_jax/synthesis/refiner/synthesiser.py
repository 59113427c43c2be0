"""The synthesiser that draws layouts from the released structure, and refines them."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, Self

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.disk import storage
from vpntk_jax.embedding.views import Views
from vpntk_jax.models.layers import Maps, average_pool
from vpntk_jax.runtime import devices
from vpntk_jax.structure.model import Structure, draw_layouts
from vpntk_jax.synthesis.fitting import Look
from vpntk_jax.synthesis.parameters import Parameters, parameters_in
from vpntk_jax.synthesis.protocol import Losses, Order, Task
from vpntk_jax.synthesis.refiner import network
from vpntk_jax.synthesis.resuming import run_fit
from vpntk_jax.synthesis.sampling import Drawer, Sample, draw_samples

# A penalty on changes to the layout. Without it, colours drift and contrast runs away.
_ANCHOR, _ANCHOR_SIDE = 1.0, 16
_CLASS_SHIFT = 1.0


@flax.struct.dataclass
class Layouts:
    """A `Painter`."""

    structure: Structure
    size: int = flax.struct.field(pytree_node=False)
    channels: int = flax.struct.field(pytree_node=False)

    def paint(
        self, trained: Parameters, key: Array, labels: Int[Array, "batch"]
    ) -> tuple[Maps, Float[Array, ""]]:
        """Images, and how far they strayed from their layouts."""
        layout_key, latent_key, noise_key = jax.random.split(key, 3)
        layouts, places = draw_layouts(self.structure, layout_key, labels)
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
    gives: ClassVar[Literal["images", "public images", "features"]] = "images"

    structure: Structure
    weights: Parameters

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, Losses]:
        embedding, layout = task.release.settings, task.release.layout
        assert layout is not None and layout.structure is not None
        structure = jax.device_put(layout.structure)
        painter = Layouts(structure, embedding.size, embedding.channels)
        start = first_parameters(painter, len(task.release.counts), task.refining.seed)
        trained, losses = run_fit(task, "the refiner", painter, start, task.refining)
        return cls(structure, trained), losses

    def sample(self, order: Order) -> Iterator[Sample]:
        fitted = order.fitted
        painter = Layouts(self.structure, fitted.size, fitted.channels)
        draw = functools.partial(_painted, painter, self.weights)
        drawer = Drawer(draw, fitted.size, keep_highlights=True)
        return draw_samples(drawer, order.scorer, order.wanted, order.seed, fitted.multi_label)

    def store(self) -> dict[str, Any]:
        refiner = storage.in_section("refiner", self.weights.stored())
        return refiner | storage.in_section("structure", self.structure._asdict())

    @classmethod
    def load(cls, arrays: Mapping[str, Any]) -> Self:
        structure = jax.device_put(Structure(**storage.section(arrays, "structure")))
        return cls(structure, parameters_in(storage.section(arrays, "refiner")))


def first_parameters(painter: Layouts, classes: int, seed: int) -> Parameters:
    _, side, _, channels = painter.structure.templates.shape
    shifts = {"shift": np.zeros((classes, network.LATENT), np.float32)}
    weights = network.first_weights(painter.size, side, channels, seed)
    return Parameters(*jax.device_put((shifts, weights)))


@jax.jit
def _painted(painter: Layouts, weights: Parameters, key: Array, labels: Array) -> Maps:
    return painter.paint(weights, key, labels)[0]
