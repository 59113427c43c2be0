"""What a release computes for each image, as functions for a `RowProgram`."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.embedding.embedder import embed_views
from vpntk_jax.embedding.networks import Network
from vpntk_jax.embedding.statistics import Statistics
from vpntk_jax.embedding.views import Views, image_views
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.layers import Maps
from vpntk_jax.privacy.clipping import Factors

Batch = Mapping[str, Any]

# The views from which all others follow without the backbone.
STAGES = ("texture.stage1", "texture.stage2", "texture.stage3", "whole.stage4")


class _Replay(NamedTuple):
    """A backbone that has already run."""

    tokens: list[Array]

    def stages(self, _: Maps) -> tuple[Maps, ...]:
        wide = [x.astype(jnp.float32) for x in self.tokens]
        return tuple(x.reshape(len(x), math.isqrt(x.shape[1]), -1, x.shape[2]) for x in wide)


def views(backbone: Backbone | None, batch: Batch, *, names: tuple[str, ...]) -> Views:
    """Without a backbone, from what `stages` gave."""
    model: Any = _Replay([batch[name] for name in STAGES]) if backbone is None else backbone
    found = image_views(model, jnp.asarray(to_signed(batch["pixels"])), batch["shifts"])
    return {name: found[name] for name in names}


def stages(backbone: Backbone, batch: Batch) -> Views:
    """In 16 bits, to be kept from one pass to the next."""
    found = views(backbone, batch, names=STAGES)
    return {name: x.astype(jnp.float16) for name, x in found.items()} | unrounded(*found.values())


def unrounded(*values: Array) -> dict[str, Array]:
    """Each row's checksum, for a program that rounds its float32 results.

    A row that differs in its last bit seldom rounds otherwise. One public batch would hide that
    from the row check, and a whole data set would not.
    """
    words = (x.view(jnp.uint32).reshape(len(x), -1) for x in values)
    return {"unrounded": jnp.stack([x.sum(axis=1) for x in words]).sum(axis=0)}


def gradients(
    statistics: dict[str, Statistics], networks: dict[str, Network], batch: Batch, *, ntk: str
) -> dict[str, Factors]:
    found = embed_views(statistics, networks, dict(batch), ntk)
    return {f"sums/{view}": part for view, part in found.items()}
