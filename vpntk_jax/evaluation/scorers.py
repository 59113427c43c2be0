"""From a compiled program or a stored classifier to each example's probabilities."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from vpntk_jax.classifier.extractor import Extractor, Source
from vpntk_jax.classifier.head import Head
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batches
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError
from vpntk_jax.evaluation.outcomes import Predictor, Probabilities
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.models.backbones.origins import stored_name
from vpntk_jax.runtime import devices


def image_scorer(program: Callable[[Any], Any], size: int, channels: int) -> Predictor:
    """For a holdout, `program` must be a `RowProgram`."""
    shape = {"size": size, "channels": channels, "batch_size": devices.batch_size(size**2, 128)}

    def score(source: ImageSource) -> Probabilities:
        every = np.zeros(len(source.names), np.int32)
        parts = [
            np.where(read[:, None] >= 0, program({"pixels": pixels}), np.nan)
            for pixels, read in batches(source, every, title="Scoring", **shape)
        ]
        return np.concatenate(parts, dtype=np.float64)[: len(every)]

    return score


def chances(logits: jax.Array, multi_label: bool) -> jax.Array:
    return jax.nn.sigmoid(logits) if multi_label else jax.nn.softmax(logits)


def extractor_of(
    classifier: Classifier, source: Source, backbone: str | None, weights: PathLike | None
) -> Extractor:
    """What brings `source` to the features that `classifier` takes, or else an error."""
    identity, extractor = classifier.backbone, Extractor(None, classifier.backbone, weights)
    trained_on = identity.name if identity else "a user's own features"
    if backbone is not None and stored_name(backbone) != trained_on:
        raise InputError(f"the model is from another backbone: {trained_on}, not {backbone}")
    if identity and isinstance(source, FeatureTable) and source.origin:
        ours, theirs = classifier.preparation, source.preparation
        if ours.framing != theirs.framing or ours.window not in (None, theirs.window):
            raise InputError(
                f"these features' images were prepared otherwise ({theirs}) than the model's "
                f"({ours}); give the images, or repeat the model's flags in `vpntk features`"
            )
    if extractor.width(source) != classifier.width:
        raise InputError(
            f"the model is from another backbone: it takes {classifier.width} features "
            f"({trained_on}), and these are {extractor.width(source)} wide"
        )
    return extractor


def head_scorer(extractor: Extractor, head: Head) -> Predictor:
    """As `predict` does it. Not for a holdout: its rows are not checked."""

    def score(source: Source) -> Probabilities:
        features, read = extractor.extract(source, np.zeros(len(source.names), np.int32))
        return np.where(read[:, None] >= 0, head.probabilities(features), np.nan)

    return score
