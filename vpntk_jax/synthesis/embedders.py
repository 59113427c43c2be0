"""Embeds images as each of several releases did, from one pass of their backbone."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from vpntk_jax.embedding.embedder import embed_views
from vpntk_jax.embedding.networks import Network
from vpntk_jax.embedding.statistics import Statistics
from vpntk_jax.embedding.views import Views
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.privacy.clipping import Factors

Value = TypeVar("Value")


class Embedders(NamedTuple):
    backbone: Backbone
    statistics: tuple[dict[str, Statistics], ...]  # One for each release, as are the networks.
    networks: tuple[dict[str, Network], ...]

    def embed(self, views: Views, ntk: str) -> dict[str, Factors]:
        pairs = zip(self.statistics, self.networks, strict=True)
        return tagged(embed_views(*pair, views, ntk) for pair in pairs)


def tagged(by_release: Iterable[Mapping[str, Value]]) -> dict[str, Value]:
    """To the loss, another release's views are just more views."""
    return {
        f"{view}@{number}": value
        for number, by_view in enumerate(by_release)
        for view, value in by_view.items()
    }
