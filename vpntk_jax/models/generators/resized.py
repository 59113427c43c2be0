"""Any generator at another size: averaged down, or doubled by added stages that take prompts."""

import math
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vpntk_jax.models.generators.base import Generator
from vpntk_jax.models.generators.sites import OUTPUT_PATH_SCALE
from vpntk_jax.models.layers import Maps, average_pool, convolve, double_bilinear, leaky

# Stored prompts assume these fixed filters: the 2-D cosine basis on 3×3 pixels of each colour.
_COSINES = np.cos(np.pi * np.outer(np.arange(3), np.arange(3) + 0.5) / 3)
_FILTERS = np.einsum("ay,bx,ic->yxiabc", _COSINES, _COSINES, np.eye(3)).reshape(3, 3, 3, 27) / 2


class Resized(nnx.Module):
    """An added stage doubles the image and adds a learned local filter of it. That can sharpen
    edges and add texture, but it sees no latent, so it invents no new structure."""

    def __init__(self, generator: Generator, size: int):
        self.generator, self.size = nnx.data(generator), size
        self.stages = max(0, math.ceil(math.log2(size / generator.size)))

    @property
    def latent_size(self) -> int:
        return self.generator.latent_size

    @property
    def conditions(self) -> Float[Array, "condition condition_size"]:
        return self.generator.conditions

    @property
    def prompt_sites(self) -> Mapping[str, tuple[int, ...]]:
        added = {f"doubling.{i}": (3, 3, _FILTERS.shape[-1], 3) for i in range(self.stages)}
        return {**self.generator.prompt_sites, **added}

    def __call__(self, latents: Float[Array, "batch latent"], prompts: Mapping[str, Array]) -> Maps:
        images = self.generator(latents, prompts)
        for i in range(self.stages):
            images = double_bilinear(images)
            edges = leaky(convolve(images, jnp.asarray(_FILTERS, images.dtype)))
            images += convolve(edges, OUTPUT_PATH_SCALE * prompts[f"doubling.{i}"])
        return average_pool(images.clip(-1, 1) if self.stages else images, self.size)
