"""The .npz file of `vpntk features`. data/sources/features.py reads it."""

import dataclasses
import json
import pathlib
from typing import Any

import numpy as np

from vpntk_jax.classifier import prior
from vpntk_jax.classifier.descriptors import PLAIN, ends_with_plain
from vpntk_jax.classifier.extractor import Extractor
from vpntk_jax.classifier.preprocessing import Preprocessing
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.disk import storage
from vpntk_jax.files import outputs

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
    extractor: Extractor,
    public: Preprocessing,
) -> None:
    """`source` has one row for each of `features`, and the persons to protect, if any."""
    plain = dataclasses.replace(extractor, descriptor=PLAIN)
    typed = classes.source == "given" and not classes.unlabelled
    origin = {
        "backbone": dataclasses.asdict(extractor.known),
        "descriptor": extractor.descriptor,
        "plain_width": ends_with_plain(extractor.backbone) and plain.backbone_width,
        "prior": prior.to_json(public),
        "preparation": source.preparation.to_json(),
        "multi_label": classes.multi_label,
        "classes": classes.names if typed else None,
        "classes_typed": typed,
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
    with storage.replacing(path, sensitive=True) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)
