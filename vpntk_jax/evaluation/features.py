"""Scores in the feature space of a backbone that the run did not use."""

from typing import Any

import numpy as np

from vpntk_jax.classifier.extractor import Extractor
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import all_pixels
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.evaluation.distances import frechet_distance, precision_and_recall
from vpntk_jax.evaluation.metrics import headline_scores
from vpntk_jax.evaluation.outcomes import Outcomes, Truth, labelled_rows, truth_of
from vpntk_jax.evaluation.probe import probe_head


def feature_scores(
    extractor: Extractor,
    synthetic: ImageSource,
    real: ImageSource,
    classes: Classes,
    *,
    size: int,
    images: int,
    seed: int,
) -> dict[str, Any] | None:
    """On equally many images of each side, since the distances depend on that number."""
    images = min(images, len(synthetic.names), len(real.names))

    def features_of(source: ImageSource) -> tuple[np.ndarray, Truth]:
        source = source.sample(images, seed)
        # Through the run's size, or the real images' finer detail would be all that differed.
        pixels, read = all_pixels(source, np.zeros(images, np.int32), size=size, channels=3)
        features, read = extractor.extract(open_images((pixels, None)), read)
        rows = np.intersect1d(np.flatnonzero(read >= 0), labelled_rows(source, classes))
        return features[rows], truth_of(source, classes)[rows]

    (made, taught), (found, truth) = features_of(synthetic), features_of(real)
    if extractor.identity is None or len(np.unique(taught, axis=0)) < 2 or len(found) < 2:
        return None
    chances = probe_head(made, taught, classes.multi_label).probabilities(found)
    scores = headline_scores(Outcomes(classes.names, truth, chances, classes.multi_label))
    precision, recall = precision_and_recall(made, found)
    return {
        "network": extractor.identity.name,
        "input_size": extractor.identity.input_size,
        "images": images,
        **{f"probe_{name}": score for name, score in scores.items()},
        "frechet_distance": frechet_distance(made, found),
        "precision": precision,
        "recall": recall,
    }
