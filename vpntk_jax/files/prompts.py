"""What a fit leaves for sampling, and its file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from vpntk_jax.classifier.labeller import Labeller
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.disk import storage
from vpntk_jax.files.labeller import read_labeller, stored_form
from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.structure.tones import Tones


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fitted:
    """None stands for what an older format did not record, or what the release lacks."""

    synthesiser: str
    arrays: Mapping[str, Any]  # As that synthesiser stores itself.
    reason: str | None  # For which it was chosen.
    generator: str | None
    classes: tuple[str, ...]
    multi_label: bool
    preparation: Preparation
    size: int
    channels: int
    quality: str
    privacy: PrivacyReport
    fit: Mapping[str, Any]  # Its settings, the release's checksum and the generator's digest.
    losses: Float[np.ndarray, "step"]
    counts: Float[np.ndarray, "group"] | None  # The groups are those of the release.
    sizes_over_noise: Float[np.ndarray, "group"] | None  # That of one sum with the whole budget.
    backbone: BackboneIdentity | None
    labeller: Labeller | None
    tones: Tones | None = None

    @property
    def groups(self) -> int:
        return len(self.classes) + self.multi_label


_PLAIN = ("synthesiser", "reason", "generator", "multi_label", "size", "channels", "quality", "fit")
_ARRAYS = ("losses", "counts", "sizes_over_noise")
_BEFORE_VERSION_3 = {"size": 32, "backbone": None, "reason": None, "multi_label": False}


def save_fitted(path: storage.PathLike, fitted: Fitted) -> None:
    header, arrays = stored_form(fitted.labeller)
    header |= {name: getattr(fitted, name) for name in _PLAIN} | {
        "classes": fitted.classes,
        "preparation": fitted.preparation.to_json(),
        "privacy": fitted.privacy.to_json(),
        "backbone": fitted.backbone and dataclasses.asdict(fitted.backbone),
    }
    arrays |= {name: vars(fitted)[name] for name in _ARRAYS if vars(fitted)[name] is not None}
    arrays |= storage.in_section("tones", fitted.tones._asdict() if fitted.tones else {})
    arrays |= fitted.arrays
    storage.save(path, "prompts", header, arrays)


def load_fitted(path: storage.PathLike) -> Fitted:
    stored = storage.load(path, "prompts")
    header: dict[str, Any] = _BEFORE_VERSION_3 | {"synthesiser": _implied(stored)} | stored.header
    others = (*_ARRAYS, "labeller", "tones")
    return Fitted(
        **{name: header[name] for name in _PLAIN},
        arrays={
            name: array for name, array in stored.arrays.items() if not name.startswith(others)
        },
        classes=tuple(header["classes"]),
        preparation=Preparation.from_json(header.get("preparation")),
        privacy=PrivacyReport.from_json(header["privacy"]),
        losses=stored.arrays["losses"],
        counts=stored.arrays.get("counts"),
        sizes_over_noise=stored.arrays.get("sizes_over_noise"),
        backbone=header["backbone"] and BackboneIdentity(**header["backbone"]),
        labeller=read_labeller(stored),
        tones=Tones(**tones) if (tones := stored.section("tones")) else None,
    )


def _implied(stored: storage.Stored) -> str:
    """The synthesiser of a file from before version 3, which names none."""
    if stored.section("pool"):
        return "pool"
    return "features" if "latent/feature" in stored.arrays else "prompts"
