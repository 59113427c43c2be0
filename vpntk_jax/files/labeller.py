"""A labeller's part of a release's or a prompts file."""

import dataclasses
from typing import Any

from vpntk_jax.classifier.head import Head
from vpntk_jax.classifier.labeller import Labeller
from vpntk_jax.disk import storage
from vpntk_jax.models.backbones.base import BackboneIdentity


def stored_form(labeller: Labeller | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its part of a file's header, and of its arrays."""
    if labeller is None:
        return {}, {}
    arrays = storage.in_section("labeller", labeller.head.to_arrays())
    return {"labeller": dataclasses.asdict(labeller.backbone)}, arrays


def read_labeller(stored: storage.Stored) -> Labeller | None:
    if "labeller" not in stored.header:
        return None
    head = Head.from_arrays(stored.section("labeller"))
    return Labeller(BackboneIdentity(**stored.header["labeller"]), head)
