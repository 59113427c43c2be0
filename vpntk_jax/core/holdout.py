"""The classifier by which a run's samples are scored on held-out images."""

import pathlib

import numpy as np

from vpntk_jax.core.dataset import Dataset
from vpntk_jax.core.release import ReleaseConfig
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.evaluation.synthetic import open_synthetic, probe_scorer
from vpntk_jax.evaluation.training import scoring_settings, train_scorer

_PASSES = 30  # Over a small synthetic set, which the usual number of steps would only repeat.


def taught_by(
    samples: pathlib.Path,
    data: Dataset,
    config: ReleaseConfig,
    weights: PathLike | None,
    held_out: ImageSource,
) -> np.ndarray:
    """Each held-out image's probabilities, from a checked program. They go to a mechanism."""
    (synthetic, origin), classes = open_synthetic(samples), data.examples.classes
    if isinstance(synthetic, FeatureTable):
        return probe_scorer(synthetic, origin, classes, weights)(held_out)
    usual = scoring_settings("small", config.quality, None)
    steps = min(usual.steps, _PASSES * -(-len(synthetic.names) // usual.batch_size))
    settings = scoring_settings("small", config.quality, steps)
    return train_scorer(synthetic, classes, settings, 32, config.seed)(held_out)
