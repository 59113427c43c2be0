"""What fitting and sampling need from a generator."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import jax.numpy as jnp
from jaxtyping import Array, Float

from vpntk_jax.models.layers import Maps


@runtime_checkable
class Generator(Protocol):
    """A frozen pytree, such as an NNX module, that maps latents to RGB images in [−1, 1].

    Its latents are about standard normal. docs/generators.md has an example.
    """

    @property
    def size(self) -> int:
        """The side of its images, in pixels."""
        ...

    @property
    def latent_size(self) -> int: ...

    @property
    def conditions(self) -> Float[Array, "condition condition_size"]:
        """The public conditions that it knows, which lead the latent; none if unconditional."""
        ...

    @property
    def prompt_sites(self) -> Mapping[str, tuple[int, ...]]:
        """The name and shape of each prompt that it takes. Prompts of zero change nothing."""
        ...

    def __call__(self, latents: Float[Array, "batch latent"], prompts: Mapping[str, Array]) -> Maps:
        """Each image depends on its own latent alone."""
        ...


def zero_prompts(generator: Generator) -> dict[str, Array]:
    return {site: jnp.zeros(shape) for site, shape in generator.prompt_sites.items()}


def with_channels(images: Maps, channels: int) -> Maps:
    return images.mean(axis=-1, keepdims=True) if channels == 1 else images
