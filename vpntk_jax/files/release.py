"""The release, which is all that leaves the privacy boundary, and its file."""

import dataclasses
import functools
import pathlib
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jaxtyping import Float

from vpntk_jax.classifier import preprocessing
from vpntk_jax.classifier.labeller import Labeller
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.disk import storage
from vpntk_jax.embedding.networks import NETWORKS, Network
from vpntk_jax.embedding.own_network import NetworkSpec, OwnNetwork, own_network
from vpntk_jax.embedding.settings import EmbeddingSettings
from vpntk_jax.embedding.statistics import Statistics
from vpntk_jax.errors import InputError
from vpntk_jax.files import runs
from vpntk_jax.files.labeller import read_labeller, stored_form
from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.presets.methods import METHODS
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.structure.codes import Codes, Coding
from vpntk_jax.structure.model import Layout, Structure
from vpntk_jax.structure.tones import Tones


@dataclasses.dataclass(frozen=True, kw_only=True)
class Release:
    """Public settings and noised values. Dictionaries are by view.

    Sums and counts are by group. The groups are the classes and, with `multi_label`, one more for
    images with no label. An image with k labels adds 1/√k to the count and the sums of each, so
    sums over counts are still means.
    """

    settings: EmbeddingSettings
    backbone: BackboneIdentity
    classes: tuple[str, ...]
    privacy: PrivacyReport
    statistics: dict[str, Statistics]
    networks: dict[str, Network]
    counts: Float[np.ndarray, "group"]
    sums: dict[str, Float[np.ndarray, "group unit feature"]]
    labeller: Labeller | None
    layout: Layout | None = None  # None where no survey was paid for.
    coding: Coding | None = None  # For a painter.
    tones: Tones | None = None
    multi_label: bool = False
    preparation: Preparation = dataclasses.field(default_factory=Preparation)
    # Not stored. Where its backbones are: on the hub, in this folder, or the user's own module.
    weights: Any = None
    stored_checksum: str | None = None

    @functools.cached_property
    def checksum(self) -> str:
        """Of its file. It tells two spends apart."""
        if self.stored_checksum is not None:
            return self.stored_checksum
        return safetensors.numpy.load(encode_release(self))["checksum"].tobytes().hex()

    def save(self, path: storage.PathLike) -> pathlib.Path:
        """To a .safetensors file, or into a folder. It never replaces another file."""
        file = pathlib.Path(path)
        file = file if file.suffix == runs.STORED else file / runs.RELEASE_FILE
        if not file.exists():
            storage.write_bytes(file, encode_release(self))
        elif storage.load(file, "release").checksum != self.checksum:
            raise InputError(f"{file} holds another release, which cannot be made again")
        return file

    @staticmethod
    def load(
        path: storage.PathLike, *, backbone: Any = None, network: NetworkSpec | None = None
    ) -> "Release":
        """From its file or folder. Modules of your own are not stored, so give them again.
        `backbone` may also be a folder of weights, in place of the hub."""
        stored = storage.load(runs.find(path, runs.RELEASE_FILE), "release")
        return dataclasses.replace(read_release(stored, network), weights=backbone)

    def noise_stddev(self, view: str) -> float:
        """Of each value in the view's sums."""
        return self.noise_on(f"sums/{view}")

    def noise_on(self, mechanism: str) -> float:
        return {spend.name: spend for spend in self.privacy.mechanisms}[mechanism].noise_stddev


def encode_release(release: Release) -> bytes:
    header: dict[str, Any] = {
        "embedding": dataclasses.asdict(release.settings),
        "backbone": dataclasses.asdict(release.backbone),
        "classes": release.classes,
        "multi_label": release.multi_label,
        "preparation": release.preparation.to_json(),
        "privacy": release.privacy.to_json(),
    }
    if any(isinstance(network, OwnNetwork) for network in release.networks.values()):
        header["own_network"] = True
    arrays: dict[str, Any] = {"counts": release.counts}
    for view, sums in release.sums.items():
        arrays[f"centres/{view}"], arrays[f"scales/{view}"], whitening = release.statistics[view]
        arrays |= {} if whitening is None else {f"whitenings/{view}": whitening}
        arrays[f"networks/{view}"] = release.networks[view].weights
        arrays[f"sums/{view}"] = sums
    if release.layout is not None:
        header["explained"] = release.layout.explained
        if release.layout.structure is not None:
            arrays |= storage.in_section("structure", release.layout.structure._asdict())
    if (coding := release.coding) is not None:
        backbone = dataclasses.asdict(coding.backbone)
        header["coding"] = {"backbone": backbone, "turnable": coding.turnable}
        arrays |= storage.in_section("codes", coding.codes._asdict())
        own = preprocessing.to_arrays(coding.preprocessing) | {"sums": coding.sums}
        arrays |= storage.in_section("descriptors", own)
    arrays |= storage.in_section("tones", release.tones._asdict() if release.tones else {})
    labeller_header, labeller_arrays = stored_form(release.labeller)
    return storage.encode("release", header | labeller_header, arrays | labeller_arrays)


def read_release(stored: storage.Stored, network: NetworkSpec | None = None) -> Release:
    centres, scales, whitenings = (
        {view: jnp.asarray(values) for view, values in stored.section(name).items()}
        for name in ("centres", "scales", "whitenings")
    )
    settings = EmbeddingSettings(**stored.header["embedding"])
    return Release(
        settings=settings,
        backbone=BackboneIdentity(**stored.header["backbone"]),
        classes=tuple(stored.header["classes"]),
        multi_label=stored.header.get("multi_label", False),
        preparation=Preparation.from_json(stored.header.get("preparation")),
        privacy=PrivacyReport.from_json(stored.header["privacy"]),
        statistics={
            view: Statistics(centre, scales[view], whitenings.get(view))
            for view, centre in centres.items()
        },
        networks=_networks(stored, settings, network),
        counts=stored.arrays["counts"],
        sums=stored.section("sums"),
        labeller=read_labeller(stored),
        layout=_layout(stored),
        coding=_coding(stored),
        tones=Tones(**tones) if (tones := stored.section("tones")) else None,
        stored_checksum=stored.checksum,
    )


def _networks(
    stored: storage.Stored, settings: EmbeddingSettings, spec: NetworkSpec | None
) -> dict[str, Network]:
    weights = {view: jnp.asarray(values) for view, values in stored.section("networks").items()}
    if stored.header.get("own_network", False) != (spec is not None):
        raise InputError(
            "a release takes `network` if and only if it was made with one; load it in Python, "
            "with Release.load"
        )
    if spec is None:
        return {v: NETWORKS[METHODS[settings.method].network](w) for v, w in weights.items()}
    widths = {view: len(centre) for view, centre in stored.section("centres").items()}
    return {view: own_network(spec, widths[view], 0).loaded(w) for view, w in weights.items()}


def _coding(stored: storage.Stored) -> Coding | None:
    if (header := stored.header.get("coding")) is None:
        return None
    descriptors, codes = stored.section("descriptors"), cast(Any, stored.section("codes"))
    (prepare,) = preprocessing.from_arrays(descriptors).parts
    backbone = BackboneIdentity(**header["backbone"])
    return Coding(backbone, prepare, descriptors["sums"], Codes(**codes), header["turnable"])


def _layout(stored: storage.Stored) -> Layout | None:
    if "explained" not in stored.header:
        return None
    arrays: dict[str, Any] = stored.section("structure")
    return Layout(stored.header["explained"], Structure(**arrays) if arrays else None)
