"""The release, which is all that leaves the privacy boundary, and its file."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from vpntk_jax import storage
from vpntk_jax.backbones.base import BackboneIdentity
from vpntk_jax.embedding.ntk import SineNetwork
from vpntk_jax.embedding.statistics import Statistics
from vpntk_jax.privacy.report import PrivacyReport


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbeddingSettings:
    quality: str
    size: int
    channels: int
    whole_units: int
    texture_units: int
    weight_scale: float
    seed: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Release:
    """Public settings and noised values. Dictionaries are by view."""

    settings: EmbeddingSettings
    backbone: BackboneIdentity
    classes: tuple[str, ...]
    privacy: PrivacyReport
    statistics: dict[str, Statistics]
    networks: dict[str, SineNetwork]
    counts: Float[np.ndarray, "class"]
    sums: dict[str, Float[np.ndarray, "class unit feature"]]

    def noise_stddev(self, view: str) -> float:
        """Of each value in the view's sums."""
        by_name = {entry["name"]: entry for entry in self.privacy["mechanisms"]}
        return by_name[f"sums/{view}"]["noise_stddev"]


def save_release(path: storage.PathLike, release: Release) -> None:
    header = {
        "embedding": dataclasses.asdict(release.settings),
        "backbone": dataclasses.asdict(release.backbone),
        "classes": release.classes,
        "privacy": release.privacy,
    }
    arrays: dict[str, Any] = {"counts": release.counts}
    for view, sums in release.sums.items():
        arrays[f"centres/{view}"], arrays[f"scales/{view}"] = release.statistics[view]
        arrays[f"networks/{view}"] = release.networks[view].weights[...]
        arrays[f"sums/{view}"] = sums
    storage.save(path, "release", header, arrays)


def read_release(stored: storage.Stored) -> Release:
    centres, scales = stored.section("centres"), stored.section("scales")
    return Release(
        settings=EmbeddingSettings(**stored.header["embedding"]),
        backbone=BackboneIdentity(**stored.header["backbone"]),
        classes=tuple(stored.header["classes"]),
        privacy=stored.header["privacy"],
        statistics={
            view: Statistics(jnp.asarray(centre), jnp.asarray(scales[view]))
            for view, centre in centres.items()
        },
        networks={v: SineNetwork(jnp.asarray(w)) for v, w in stored.section("networks").items()},
        counts=stored.arrays["counts"],
        sums=stored.section("sums"),
    )
