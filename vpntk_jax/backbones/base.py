"""What both jobs need from a backbone."""

import dataclasses
from typing import Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float

from vpntk_jax.layers import Maps, resize

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STDDEV = (0.229, 0.224, 0.225)


class Backbone(Protocol):
    """A frozen pytree that treats every image alone: no batch statistics, no dropout.

    Images are square, in [−1, 1], with one or three channels, and of any size.
    """

    def stages(self, images: Maps) -> tuple[Maps, ...]:
        """Four feature maps, from shallow to deep."""
        ...

    def features(self, images: Maps) -> Float[Array, "batch feature"]:
        """One vector an image, for a linear head."""
        ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackboneIdentity:
    """Enough to load the same backbone again, and to refuse any other."""

    name: str
    input_size: int
    sha256: str

    def __str__(self) -> str:
        return f"{self.name} at {self.input_size} px with weights {self.sha256[:12]}"


def standardise_input(
    images: Maps, size: int, mean: tuple[float, ...], stddev: tuple[float, ...]
) -> Maps:
    """Resizes, spreads grey over three channels, and scales as in the backbone's training."""
    return ((resize(images, size) + 1) / 2 - jnp.array(mean)) / jnp.array(stddev)
