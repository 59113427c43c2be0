"""A labeller's part of a release's or a prompts file."""

import dataclasses
from typing import Any

from vpntk_jax.classifier.descriptors import ROOTS
from vpntk_jax.classifier.head import Head
from vpntk_jax.classifier.labeller import Labeller
from vpntk_jax.disk import storage
from vpntk_jax.models.backbones.base import BackboneIdentity


def stored_form(labeller: Labeller | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its part of a file's header, and of its arrays."""
    if labeller is None:
        return {}, {}
    arrays = storage.in_section("labeller", labeller.head.to_arrays())
    header = {"labeller": dataclasses.asdict(labeller.backbone)}
    return header | {"labeller_descriptor": labeller.descriptor}, arrays


def read_labeller(stored: storage.Stored) -> Labeller | None:
    if "labeller" not in stored.header:
        return None
    head = Head.from_arrays(stored.section("labeller"))
    descriptor = stored.header.get("labeller_descriptor", ROOTS)
    return Labeller(BackboneIdentity(**stored.header["labeller"]), head, descriptor)
