"""The release, which is all that leaves the privacy boundary, and its file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from vpntk_jax import storage
from vpntk_jax.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.embedding.labeller import Labeller, read_labeller, stored_form
from vpntk_jax.embedding.networks import NETWORKS, Network, random_network
from vpntk_jax.embedding.statistics import Statistics
from vpntk_jax.embedding.views import image_views, is_texture
from vpntk_jax.errors import InputError
from vpntk_jax.methods import METHODS
from vpntk_jax.privacy.report import PrivacyReport

MAX_RELEASE_VALUES = 250_000_000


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


@dataclasses.dataclass(frozen=True, kw_only=True)
class Release:
    """Public settings and noised values. Dictionaries are by view."""

    settings: EmbeddingSettings
    backbone: BackboneIdentity
    classes: tuple[str, ...]
    privacy: PrivacyReport
    statistics: dict[str, Statistics]
    networks: dict[str, Network]
    counts: Float[np.ndarray, "class"]
    sums: dict[str, Float[np.ndarray, "class unit feature"]]
    labeller: Labeller | None

    def noise_stddev(self, view: str) -> float:
        """Of each value in the view's sums."""
        by_name = {entry["name"]: entry for entry in self.privacy["mechanisms"]}
        return by_name[f"sums/{view}"]["noise_stddev"]


def random_networks(settings: EmbeddingSettings, widths: Mapping[str, int]) -> dict[str, Network]:
    return {
        view: random_network(
            METHODS[settings.method].network,
            np.random.default_rng([settings.seed, index]),
            widths[view],
            settings.texture_units if is_texture(view) else settings.whole_units,
            settings.weight_scale,
        )
        for index, view in enumerate(sorted(widths))
    }


def checked_values(settings: EmbeddingSettings, backbone: Backbone, classes: int) -> int:
    """How many noised values the release would hold, if that is within the limit."""
    images = np.zeros((1, settings.size, settings.size, settings.channels), np.float32)
    views = jax.eval_shape(image_views, backbone, images, np.zeros((1, 2), np.int32))
    widths = {view: views[view].shape[-1] for view in METHODS[settings.method].views}
    values = classes * sum(n.parameters.size for n in random_networks(settings, widths).values())
    if values > MAX_RELEASE_VALUES:
        raise InputError(
            f"the release would hold {values:,} values, past the limit of "
            f"{MAX_RELEASE_VALUES:,}; use fewer classes or --quality=fast"
        )
    return values


def encode_release(release: Release) -> bytes:
    header = {
        "embedding": dataclasses.asdict(release.settings),
        "backbone": dataclasses.asdict(release.backbone),
        "classes": release.classes,
        "privacy": release.privacy,
    }
    arrays: dict[str, Any] = {"counts": release.counts}
    for view, sums in release.sums.items():
        arrays[f"centres/{view}"], arrays[f"scales/{view}"] = release.statistics[view]
        arrays[f"networks/{view}"] = release.networks[view].weights
        arrays[f"sums/{view}"] = sums
    labeller_header, labeller_arrays = stored_form(release.labeller)
    return storage.encode("release", header | labeller_header, arrays | labeller_arrays)


def read_release(stored: storage.Stored) -> Release:
    centres, scales = stored.section("centres"), stored.section("scales")
    settings = EmbeddingSettings(**stored.header["embedding"])
    network = NETWORKS[METHODS[settings.method].network]
    return Release(
        settings=settings,
        backbone=BackboneIdentity(**stored.header["backbone"]),
        classes=tuple(stored.header["classes"]),
        privacy=stored.header["privacy"],
        statistics={
            view: Statistics(jnp.asarray(centre), jnp.asarray(scales[view]))
            for view, centre in centres.items()
        },
        networks={v: network(jnp.asarray(w)) for v, w in stored.section("networks").items()},
        counts=stored.arrays["counts"],
        sums=stored.section("sums"),
        labeller=read_labeller(stored),
    )
