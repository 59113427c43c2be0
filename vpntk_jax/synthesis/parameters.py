"""What a fit trains, in the two groups that its optimiser treats differently."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from vpntk_jax.disk import storage


class Parameters(NamedTuple):
    """Whatever is a class's own stays far from the pixels. Near them it would act as a watermark,
    and a classifier would learn the mark and not the class: on CIFAR-10, 12 % against 48 %."""

    latent: dict[str, Array]  # By class.
    shared: dict[str, Array]  # They carry the domain.

    def updated(self, part: "Parameters") -> "Parameters":
        return Parameters(self.latent | part.latent, self.shared | part.shared)

    def stored(self) -> dict[str, Array]:
        return storage.in_section("latent", self.latent) | storage.in_section("shared", self.shared)


def parameters_in(arrays: Mapping[str, Array]) -> Parameters:
    sections = (storage.section(arrays, name) for name in Parameters._fields)
    return Parameters(*({k: jnp.asarray(v) for k, v in part.items()} for part in sections))
