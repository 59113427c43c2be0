"""From a compiled program to each example's probabilities."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batches
from vpntk_jax.evaluation.outcomes import Predictor, Probabilities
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
