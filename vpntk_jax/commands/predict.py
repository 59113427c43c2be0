"""Labels images with a classifier."""

import itertools
from typing import NamedTuple, Unpack

import numpy as np

from vpntk_jax.classifier import calibration
from vpntk_jax.data.base import Reading
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.disk import tables
from vpntk_jax.disk.storage import PathLike
from vpntk_jax.evaluation.scorers import extractor_of
from vpntk_jax.files import outputs, runs
from vpntk_jax.files.classifier import Classifier, load_classifier

_DIGITS = 6


class Prediction(NamedTuple):
    file: str  # The path within the folder, or the row's number.
    label: str  # With several labels an image, those above one half, joined by "|".
    probability: float  # Of the likeliest class.


class FullPrediction(NamedTuple):
    file: str
    label: str
    probability: float
    probabilities: dict[str, float]  # By class.


def predict(
    model: PathLike,
    data: Data,
    *,
    out: PathLike | None = None,
    backbone: str | None = None,
    weights: PathLike | None = None,
    probabilities: bool = False,
    balanced: bool = False,
    **reading: Unpack[Reading],
) -> list[Prediction] | list[FullPrediction]:
    """Each example's most likely label. Spends no budget, and does not protect `data`.

    Images are prepared as the model's own were.

    Args:
      model: a classifier's file or folder.
      data: one file, a folder of images at any depth, any other form that `train` takes, or an
        (images or features, None) pair.
      out: a .csv file for the result: file,label,probability.
      backbone: if given, the model must have been trained with it.
      weights: a folder with the backbone's model.safetensors, in place of the hub.
      probabilities: also give every class's, as a field and as columns p_CLASS. A model with
        several labels an image always does.
      balanced: decide as if all classes were equally common, so that rare ones are missed less.
      **reading: how to read `data`; see docs/data.md.
    """
    classifier = load_classifier(runs.find(model, runs.CLASSIFIER_FILE))
    reading["preparation"] = classifier.preparation
    source = open_source(data, usual_split="test", **reading)
    extractor, head = extractor_of(classifier, source, backbone, weights), classifier.head
    if out is not None:
        outputs.claim(out, ".csv", outputs.starts_with(",".join(Prediction._fields).encode()))
        runs.warn_if_publishable(out)
    if balanced and not classifier.remedies.reweight:
        head = calibration.balanced(head, classifier.counts)
    if classifier.backbone:
        source.keep((classifier.backbone.input_size, 3))
    names, features = extractor.readable(source)
    found = head.probabilities(features)
    rounded = found.astype(np.float64).round(_DIGITS).tolist()
    short = list(map(Prediction, names, _labels(classifier, found), map(max, rounded)))
    columns = classifier.classes if probabilities or classifier.multi_label else ()
    if out is not None:
        header = [*Prediction._fields, *(f"p_{name}" for name in columns)]
        cells = ([*row, *each[: len(columns)]] for row, each in zip(short, rounded, strict=True))
        tables.write_csv(out, header, cells)
    if not columns:
        return short
    by_class = (dict(zip(columns, each, strict=True)) for each in rounded)
    return [FullPrediction(*row, each) for row, each in zip(short, by_class, strict=True)]


def _labels(classifier: Classifier, probabilities: np.ndarray) -> list[str]:
    if classifier.multi_label:
        return ["|".join(itertools.compress(classifier.classes, p > 0.5)) for p in probabilities]
    return [classifier.classes[index] for index in probabilities.argmax(axis=1)]
