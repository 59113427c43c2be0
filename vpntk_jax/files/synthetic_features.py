"""The file that feature prompts give in place of images."""

import dataclasses
import json
import pathlib
from typing import NamedTuple

import numpy as np

from vpntk_jax.data.sources.npz import Npz
from vpntk_jax.disk import storage
from vpntk_jax.models.backbones.base import BackboneIdentity

FEATURES_FILE = "features.npz"


class Origin(NamedTuple):
    """How to bring real images into the same space."""

    backbone: BackboneIdentity
    size: int
    channels: int


def write_features(
    path: pathlib.Path, features: np.ndarray, labels: np.ndarray, origin: Origin
) -> None:
    text = json.dumps(origin._asdict() | {"backbone": dataclasses.asdict(origin.backbone)})
    with storage.replacing(path) as draft:
        np.savez(draft, features=features, labels=labels, origin=text)


def read_origin(path: pathlib.Path) -> Origin | None:
    """None for any other file."""
    if not (path.suffix == ".npz" and path.is_file() and "origin" in (file := Npz(path))):
        return None
    fields = json.loads(file.whole("origin").item())
    if fields.keys() != set(Origin._fields):  # Such as the features of real images.
        return None
    return Origin(**fields | {"backbone": BackboneIdentity(**fields["backbone"])})
