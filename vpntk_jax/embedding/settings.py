"""The public settings of a release's embedding, and the random networks that follow from them."""

import dataclasses
from collections.abc import Mapping

import jax
import numpy as np

from vpntk_jax.embedding.networks import Network, random_network
from vpntk_jax.embedding.own_network import NetworkSpec, own_network
from vpntk_jax.embedding.views import image_views, is_texture
from vpntk_jax.errors import InputError, require_choice, require_seed
from vpntk_jax.models.backbones.base import Backbone
from vpntk_jax.presets.methods import METHODS, method_named
from vpntk_jax.presets.quality import SIZES, quality_named

MAX_RELEASE_VALUES = 250_000_000
_NARROWER = {"texture.centre.pixels": 2.5}  # Kernels. With so few values, it can tell shades apart.


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbeddingSettings:
    quality: str
    size: int
    channels: int
    whole_units: int
    texture_units: int
    weight_scale: float
    seed: int
    method: str = "default"


def random_networks(
    settings: EmbeddingSettings, widths: Mapping[str, int], own: NetworkSpec | None = None
) -> dict[str, Network]:
    if own is not None:
        return {view: own_network(own, width, settings.seed) for view, width in widths.items()}
    return {
        view: random_network(
            METHODS[settings.method].network,
            np.random.default_rng([settings.seed, index]),
            widths[view],
            settings.texture_units if is_texture(view) else settings.whole_units,
            settings.weight_scale * _NARROWER.get(view, 1),
        )
        for index, view in enumerate(sorted(widths))
    }


def checked_values(
    settings: EmbeddingSettings, backbone: Backbone, classes: int, own: NetworkSpec | None = None
) -> int:
    """How many noised values the release would hold, if that is within the limit."""
    images = np.zeros((1, settings.size, settings.size, settings.channels), np.float32)
    views = jax.eval_shape(image_views, backbone, images, np.zeros((1, 2), np.int32))
    widths = {view: views[view].shape[-1] for view in METHODS[settings.method].views}
    values = classes * sum(
        n.parameters.size for n in random_networks(settings, widths, own).values()
    )
    if values > MAX_RELEASE_VALUES:
        lower = "" if settings.quality == "fast" else ", or --quality=fast"
        raise InputError(
            f"the release would hold {values:,} values, past the limit of {MAX_RELEASE_VALUES:,}; "
            f"use at most {MAX_RELEASE_VALUES * classes // values:,} classes{lower}"
        )
    return values


def embedding_settings(
    quality: str, method: str, size: int, channels: int, seed: int
) -> EmbeddingSettings:
    preset = quality_named(quality)
    method_named(method)
    require_choice("size", size, SIZES)
    require_choice("channels", channels, (1, 3))
    require_seed(seed)
    return EmbeddingSettings(
        quality=quality,
        method=method,
        size=int(size),
        channels=int(channels),
        whole_units=preset.whole_units,
        texture_units=preset.texture_units,
        weight_scale=preset.weight_scale,
        seed=int(seed),
    )
