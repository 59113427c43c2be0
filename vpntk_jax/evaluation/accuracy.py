"""How well synthetic images train a classifier for real ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vpntk_jax import runs, storage
from vpntk_jax.data.batches import batches
from vpntk_jax.data.classes import Classes, choose_classes
from vpntk_jax.data.pictures import to_signed
from vpntk_jax.data.sources import Data, open_images
from vpntk_jax.errors import InputError, listed, require_integer, require_seed
from vpntk_jax.evaluation.cnn import ScoringSettings, classify, train_cnn
from vpntk_jax.quality import quality_named

_SHAPE = {"size": 32, "channels": 3, "batch_size": 128}


def evaluate(
    synthetic: Data,
    real: Data,
    *,
    out: storage.PathLike | None = None,
    quality: str = "fast",
    steps: int | None = None,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    skip_unreadable: bool = False,
) -> dict[str, Any]:
    """Trains a small CNN on `synthetic` and scores it on `real`. The scores are NOT private.

    Args:
      synthetic: a folder of class folders, an .npz with `images` and `labels`, or those arrays.
      real: the same. Classes are matched by name.
      out: a .json file for the result, outside any folder that is to be published.
      quality: "fast", or "standard" for a wider CNN trained for longer.
      steps: the length of the CNN's training; by default that of the quality.
      seed: draws the CNN's first weights and its batches.
      value_range: of the values of `real`, if it is an array.
      skip_unreadable: leave out files that cannot be decoded, instead of refusing them.

    Returns:
      `accuracy` and `balanced_accuracy` (the mean over the real classes) from 0 to 1,
      `private` (false), and the settings.
    """
    preset = quality_named(quality)
    steps = preset.scoring_steps if steps is None else steps
    require_integer("steps", steps, 1, 1_000_000)
    require_seed(seed)
    settings = ScoringSettings(
        width=preset.scoring_width, steps=int(steps), batch_size=preset.scoring_batch_size
    )
    training = open_images(synthetic, skip_unreadable=skip_unreadable)
    test = open_images(real, value_range=value_range, skip_unreadable=skip_unreadable)
    classes = choose_classes(training.labels)
    test_labels = _test_labels(classes, test.labels)
    if out is not None:
        storage.check_output_file(out, ".json")
        runs.warn_if_publishable(out)
    training.check()
    test.check()

    read = batches(training, classes.indices(training.labels), title="Reading", **_SHAPE)
    pixels, labels = map(np.concatenate, zip(*read, strict=True))
    model = train_cnn(pixels[labels >= 0], labels[labels >= 0], len(classes.names), settings, seed)
    answers = [
        (batch.labels, np.asarray(classify(model, to_signed(batch.pixels))))
        for batch in batches(test, test_labels, title="Scoring", **_SHAPE)
    ]
    truth, guesses = np.concatenate(answers, axis=1)
    result = {"private": False, **accuracies(truth, guesses), "cnn": vars(settings)}
    if out is not None:
        storage.write_bytes(out, storage.json_bytes(result))
    return result


def accuracies(truth: np.ndarray, guesses: np.ndarray) -> dict[str, float]:
    """Leaves out the rows whose truth is −1."""
    right, truth = (truth == guesses)[truth >= 0], truth[truth >= 0]
    recalls = [right[truth == label].mean() for label in np.unique(truth)]
    return {"accuracy": float(right.mean()), "balanced_accuracy": float(np.mean(recalls))}


def _test_labels(classes: Classes, labels: Sequence[str | None]) -> np.ndarray:
    indices = classes.indices(labels)
    unknown = {label for label, index in zip(labels, indices, strict=True) if label and index < 0}
    if unknown:
        raise InputError(
            f"the real data has classes ({listed(sorted(unknown))}) that the synthetic data "
            f"({listed(classes.names)}) lacks"
        )
    if (indices < 0).all():
        raise InputError("the real data has no labels")
    return indices
