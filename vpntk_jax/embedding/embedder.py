"""The map from images to NTK gradients, which real and synthetic images share."""

from typing import NamedTuple

from jaxtyping import Array, Int

from vpntk_jax.embedding.networks import Network, ntk_factors
from vpntk_jax.embedding.statistics import Statistics
from vpntk_jax.embedding.views import Views, image_views
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.models.layers import Maps
from vpntk_jax.privacy.clipping import Factors


class Embedder(NamedTuple):
    backbone: Backbone
    statistics: dict[str, Statistics]
    networks: dict[str, Network]


def embed(
    embedder: Embedder, images: Maps, shifts: Int[Array, "batch 2"], ntk: str
) -> dict[str, Factors]:
    """Each image's gradient in each view, not yet scaled to unit norm."""
    views = image_views(embedder.backbone, images, shifts)
    return embed_views(embedder.statistics, embedder.networks, views, ntk)


def embed_views(
    statistics: dict[str, Statistics], networks: dict[str, Network], views: Views, ntk: str
) -> dict[str, Factors]:
    return {
        view: ntk_factors(network, statistics[view].standardise(views[view]), ntk)
        for view, network in networks.items()
        if view in views
    }
