"""Scores on real examples. They are sensitive: they have no noise, and no guarantee covers them."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from vpntk_jax.core.dataset import Dataset
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.labels.classes import label_names
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.errors import InputError, require_seed
from vpntk_jax.evaluation import jobs
from vpntk_jax.evaluation.jobs import Evaluation
from vpntk_jax.evaluation.real import Real, groups_of, open_real, open_training
from vpntk_jax.evaluation.settings import ScoringConfig
from vpntk_jax.evaluation.synthetic import Samples, open_samples
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.runtime import devices

__all__ = [
    "Evaluation",
    "ScoringConfig",
    "open_real",
    "open_samples",
    "open_training",
    "score_classifier",
    "score_samples",
]

_ROUNDING = 0.01


def score_samples(
    samples: tuple[ArrayLike, ArrayLike | None] | Dataset | Samples,
    real: Dataset | Real,
    config: ScoringConfig | None = None,
    *,
    probabilities: ArrayLike | None = None,
    train: Dataset | ImageSource | None = None,
    groups: ArrayLike | None = None,
    used: Collection[str] = (),
    weights: PathLike | None = None,
) -> Evaluation:
    """What `samples` teach a network from scratch and a pretrained one, and how real they look.

    Args:
      samples: images and labels, as `draw` gives them, in the classes of `real`; or a `Dataset`.
      real: the test images. Intervals resample its persons.
      config: the effort.
      probabilities: each sample's, by class, to fine-tune on those too.
      train: the images that the samples were made from, to train the same networks on.
      groups: each test image's subgroup, such as its sex.
      used: the names of the run's backbones, where they are not the default ones.
      weights: a folder with the pretrained network's files, in place of the hub.
    """
    if not isinstance(samples, Samples | Dataset):
        if not isinstance(real, Dataset):
            raise InputError("real must be a Dataset")
        names = None if samples[1] is None else real.classes
        samples = Dataset(*samples, classes=names, multi_label=real.multi_label)
    if isinstance(samples, Dataset):
        samples = Samples(samples.examples.source, samples.examples.classes)
        if not isinstance(samples.source, ImageSource):
            raise InputError("samples must be images, not features")
    if probabilities is not None:
        samples = samples._replace(probabilities=np.asarray(probabilities, float))
    _check_probabilities(samples)
    training = train.examples.source if isinstance(train, Dataset) else train
    if not isinstance(training, ImageSource | None):
        raise InputError("train must be a Dataset of images")
    samples = samples._replace(used={*samples.used, *used})
    with devices.above_the_boundary():
        test = _real(real, groups)
        return jobs.of_samples(samples, test, training, config or ScoringConfig(), weights)


def score_classifier(
    classifier: Classifier,
    real: Dataset | Real,
    *,
    groups: ArrayLike | None = None,
    balanced: bool = False,
    backbone: str | None = None,
    weights: PathLike | None = None,
    seed: int = 0,
) -> Evaluation:
    """Scores the answers that `predict` gives. The arguments are those of `evaluate`."""
    require_seed(seed)
    with devices.above_the_boundary():
        test = _real(real, groups)
        return jobs.of_classifier(classifier, test, balanced, backbone, weights, seed)


def _real(real: Dataset | Real, groups: ArrayLike | None) -> Real:
    if isinstance(real, Dataset):
        source = real.examples.source
        real = Real(source, real.examples.persons, groups_of(source.groups))
    if not isinstance(real, Real):
        raise InputError("real must be a Dataset")
    if groups is None:
        return real
    if np.shape(groups) != (count := len(real.source.names),):
        raise InputError(f"groups must be one for each of {count} examples")
    return real._replace(groups=groups_of(label_names(np.asarray(groups), count)))


def _check_probabilities(samples: Samples) -> None:
    if (given := samples.probabilities) is None:
        return
    shape = len(samples.source.names), len(samples.classes.names)
    if given.shape != shape:
        raise InputError(f"probabilities must have the shape {shape}, not {given.shape}")
    add_up = samples.classes.multi_label or np.allclose(given.sum(axis=1), 1, atol=_ROUNDING)
    if not (add_up and ((given >= 0) & (given <= 1)).all()):
        raise InputError("the samples' probabilities must lie from 0 to 1, and add up to 1 by row")
