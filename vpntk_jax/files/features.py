"""The .npz file of `vpntk features`. data/features.py reads it."""

import dataclasses
import json
import pathlib
from typing import Any

import numpy as np

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.disk import storage
from vpntk_jax.files import outputs
from vpntk_jax.models.backbones.base import BackboneIdentity

NOTICE = (
    "SENSITIVE: written by vpntk features, without noise. Images can be recognised, and partly "
    "rebuilt, from their features. Guard this file as you guard them."
)

is_features_file = outputs.mentions(b"written by vpntk features")


def save_features(
    path: pathlib.Path,
    features: np.ndarray,
    source: ImageSource,
    classes: Classes,
    backbone: BackboneIdentity,
) -> None:
    """`source` has one row for each of `features`, and the persons to protect, if any."""
    origin = {
        "backbone": dataclasses.asdict(backbone),
        "preparation": source.preparation.to_json(),
        "multi_label": classes.multi_label,
        "classes": classes.names if classes.source == "given" and not classes.unlabelled else None,
    }
    arrays: dict[str, Any] = {
        "sensitive": NOTICE.encode(),  # First, where `is_features_file` looks.
        "origin": json.dumps(origin),
        "features": features,
        "files": source.names,
    }
    if classes.multi_label:
        arrays |= {
            "labels": classes.indices(source.labels).astype(np.int8),
            "classes": classes.names,
        }
    elif not classes.unlabelled:
        arrays["labels"] = [label or "" for label in source.labels]
    if source.persons is not None:
        arrays["persons"] = source.persons
    with storage.replacing(path) as draft:
        draft.touch(0o600)
        with draft.open("wb") as file:
            np.savez(file, **arrays)
