"""Checks on the inputs that may come with the data: a holdout, and public data for a PCA."""

import numpy as np

from vpntk_jax.classifier.extractor import Extractor, Source
from vpntk_jax.classifier.head import Features
from vpntk_jax.data.base import Reading
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError, require_integer

_MAX_PRIVATE_PCA_WIDTH = 4096


def holdout_reading(reading: Reading, holdout: object, labels: storage.PathLike | None) -> Reading:
    """The data's options, with the held-out images' own table in place of the data's."""
    if holdout is None and labels is not None:
        raise InputError("--holdout_labels is the label table of --holdout, which is missing")
    if holdout is not None and reading.get("labels") and labels is None:
        raise InputError("with --labels, name the held-out images' table with --holdout_labels")
    return {**reading, "labels": labels, "split": None}


def check_pca(components: int, width: int, private: bool) -> None:
    require_integer("pca", components, 2, width)
    if private and width > _MAX_PRIVATE_PCA_WIDTH:
        raise InputError(f"a private PCA is limited to {_MAX_PRIVATE_PCA_WIDTH:,} features")


def public_features(extractor: Extractor, source: Source, width: int, components: int) -> Features:
    if extractor.width(source) != width:
        raise InputError(
            f"the public features are {extractor.width(source)} wide and the sensitive ones "
            f"{width}; both must come from one backbone"
        )
    _, features = extractor.readable(source)
    distinct = len(np.unique(features, axis=0))
    if distinct <= components:
        raise InputError(
            f"the public data is too small for a PCA of {components} components: it needs more "
            f"examples than that, and has {distinct} distinct ones"
        )
    return features
